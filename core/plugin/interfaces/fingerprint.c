/* The table and the rules of the fingerprint interface. */
#include "plugin/interfaces/fingerprint.h"

#include "base/data/text.h"
#include "base/data/units.h"
#include "plugin/check/rules.h"
#include "plugin/host/facts.h"

INVOKER(invoke_probe, OrchFingerprint, void, Facts)
{
    FactRecorder recorder = fact_recorder(results);
    return table->probe(plugin->self, call, &recorder.table);
}

static const PluginMethod methods[] = {
    {METHOD(OrchFingerprint, probe, invoke_probe), .results = &facts_type, .timeout_ns = 10 * SECOND},
};

static Error *probe_twice(RuleContext *context)
{
    AUTO_FACTS Facts first = {0}, second = {0};
    TRY(plugin_probe(context->plugin, &context->call, &first));
    TRY_WRAP(plugin_probe(context->plugin, &context->call, &second), "the second probe");
    VEC_EACH (fact, &first.list) {
        bool is_repeated = false;
        VEC_EACH (again, &second.list)
            is_repeated |= again->kind == fact->kind && text_equal(again->name, fact->name);
        REQUIRE(is_repeated, "the second probe left out \"%s\", and each probe's facts replace the last one's",
                fact->name);
    }
    return NULL;
}

static Error *probe_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, rule_probe_gives_sources);
}

static const Rule rules[] = {
    {"a probe succeeds, with sound figures and a source for each", .check = rule_probe_gives_sources},
    {"each probe gives all the facts", .check = probe_twice},
    {"a cancelled probe returns", .check = probe_cancelled},
    {0},
};

const Interface fingerprint_interface = {
    .name = "fingerprint",
    .id = ORCH_FINGERPRINT,
    .table_size = sizeof(OrchFingerprint),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = rules,
    .probe = &methods[0],
};
