/* The table and the rules of the quota interface. */
#include "plugin/interfaces/quota.h"

#include <math.h>

#include "plugin/check/rules.h"

#define SAMPLE_TIME (1800000000 * SECOND)

enum {
    WANTED = 10,
};

static const OrchAmount *sample_past_use(const OrchNamespace *space, int days_ago)
{
    static const OrchAmount gpus = {sizeof gpus, ORCH_DEVICE_PREFIX "gpu", 8 * 3600, NULL};
    static const OrchAmount cpu = {sizeof cpu, ORCH_CPU_MHZ, 500 * 3600, &gpus};
    return space->used && days_ago >= 0 && days_ago < 3 ? &cpu : NULL;
}

/* A namespace that uses `used` MHz of a quota of 1,000; with a negative one, a namespace that has and uses nothing. */
static Error *ask_policy(const RuleContext *context, int64_t used_mhz, OrchVerdict *verdict, double *share)
{
    const OrchQuota *quota = plugin_offer(context->plugin, &quota_interface)->table;
    REQUIRE(quota->admit || quota->share, "its table has neither `admit` nor `share`, or its size is not set");
    const OrchAmount one = {sizeof one, ORCH_ALLOCATIONS, 1, NULL}, each = {sizeof each, ORCH_CPU_MHZ, 100, &one};
    const OrchAmount limit = {sizeof limit, ORCH_CPU_MHZ, 1000, NULL},
                     used = {sizeof used, ORCH_CPU_MHZ, used_mhz, &one};
    OrchNamespace space = {.size = sizeof space, .name = "check"};
    if (used_mhz >= 0)
        space = (OrchNamespace){sizeof space, "check", &used, "quota", &limit, .quota_used = &used};
    size_t key_count = 0;
    for (const char *const *keys = quota->meta_keys ? quota->meta_keys(context->plugin->self) : NULL; keys && *keys;
         keys++)
        key_count++;
    AUTO_FREE const char **meta = xcalloc(key_count, sizeof *meta);
    space.job = &(OrchQuotaJob){sizeof(OrchQuotaJob), "batch", 50, "default", .meta = meta};
    space.now_unix_ns = SAMPLE_TIME;
    space.past_use = sample_past_use;
    *verdict = (OrchVerdict){.size = sizeof *verdict, .allowed = WANTED};
    if (quota->admit)
        quota->admit(context->plugin->self, &space, &each, verdict);
    space.job = NULL;
    *share = quota->share ? quota->share(context->plugin->self, &space, used_mhz >= 0 ? &limit : NULL) : 0;
    int64_t room = used_mhz < 0 ? WANTED : MAX(limit.value - used_mhz, 0) / each.value;
    REQUIRE(!quota->enforces_limits || verdict->allowed <= room,
            "it claims to enforce limits, but lets a namespace pass them");
    return NULL;
}

static const int64_t sample_uses_mhz[] = {-1, 0, 750, 1000, 5000};

static Error *verdicts_are_sound(RuleContext *context)
{
    for (size_t i = 0; i < COUNT_OF(sample_uses_mhz); i++) {
        OrchVerdict verdict = {0};
        double share = 0;
        TRY(ask_policy(context, sample_uses_mhz[i], &verdict, &share));
        REQUIRE(verdict.allowed >= 0 && verdict.allowed <= WANTED, "it allows %lld of the %d that are wanted",
                (long long)verdict.allowed, WANTED);
        REQUIRE(verdict.allowed == WANTED || (verdict.resource[0] && verdict.reason[0]),
                "it refuses some without naming the resource and the reason");
        REQUIRE(!verdict.ask_again_unix_ns || verdict.ask_again_unix_ns > SAMPLE_TIME,
                "it is to be asked again at a time that is not after `now_unix_ns`");
        REQUIRE(isfinite(share), "a share is not a finite number");
    }
    return NULL;
}

static Error *is_pure(RuleContext *context)
{
    OrchVerdict first[COUNT_OF(sample_uses_mhz)] = {0}, again = {0};
    double shares[COUNT_OF(sample_uses_mhz)] = {0}, share = 0;
    for (size_t i = 0; i < COUNT_OF(sample_uses_mhz); i++)
        TRY(ask_policy(context, sample_uses_mhz[i], &first[i], &shares[i]));
    for (size_t i = COUNT_OF(sample_uses_mhz); i-- > 0;) {
        TRY(ask_policy(context, sample_uses_mhz[i], &again, &share));
        REQUIRE(again.allowed == first[i].allowed && !islessgreater(share, shares[i]),
                "the same arguments gave another answer the second time");
    }
    return NULL;
}

static const Rule rules[] = {
    {"verdicts are in range and explained, and shares are finite", .check = verdicts_are_sound},
    {"the same question gets the same answer", .check = is_pure},
    {0},
};

const Interface quota_interface = {
    .name = "quota",
    .id = ORCH_QUOTA,
    .table_size = sizeof(OrchQuota),
    .runs_on = RUNS_ON_SERVER,
    .rules = rules,
    .in_process = true,
};
