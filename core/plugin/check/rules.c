/* What the rules of several interfaces share. */
#include "plugin/check/rules.h"

#include "base/data/text.h"
#include "base/os/clock.h"
#include "plugin/host/facts.h"

enum {
    CANCEL_SECONDS = 2,
};

const Value *rule_input(const RuleContext *context, const char *name)
{
    return value_get(context->conformance->inputs, name);
}

Error *rule_returns_when_cancelled(RuleContext *context, RuleStep *step)
{
    call_cancel(&context->call);
    int64_t began_ns = clock_monotonic_ns();
    error_free(step(context));
    REQUIRE(clock_monotonic_ns() - began_ns < CANCEL_SECONDS * SECOND, "a cancelled call took more than %d s to return",
            CANCEL_SECONDS);
    call_free(&context->call);
    call_init(&context->call);
    return NULL;
}

Error *rule_probe_gives_sources(RuleContext *context)
{
    AUTO_FACTS Facts facts = {0};
    TRY(plugin_probe(context->plugin, &context->call, &facts));
    VEC_EACH (fact, &facts.list)
        REQUIRE(!text_is_empty(fact->source), "the fact \"%s\" does not say where it came from", fact->name);
    return NULL;
}
