/* The table and the rules of the quota interface. */
#include "plugin/interfaces/quota.h"

#include <math.h>

#include "plugin/check/rules.h"

enum {
    WANTED = 10,
};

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
        space = (OrchNamespace){sizeof space, "check", &used, "quota", &limit, &used};
    *verdict = (OrchVerdict){.size = sizeof *verdict, .allowed = WANTED};
    if (quota->admit)
        quota->admit(context->plugin->self, &space, &each, verdict);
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
