/* The table and the rules of the admission interface. */
#include "plugin/interfaces/admission.h"

#include "base/data/text.h"
#include "base/data/units.h"
#include "plugin/check/rules.h"
#include "plugin/host/export.h"

enum {
    ADMISSION_REVIEW,
};

enum {
    /* Of refusals, and of warnings. The rest are dropped. */
    MOST_FINDINGS = 100,
};

/* clang-format off */
static const Type sdk_submission_type = SDK_TYPE(OrchSubmission,
    MEMBER(OrchSubmission, action, INT32), MEMBER(OrchSubmission, job, TREE),
    MEMBER(OrchSubmission, token_name, STRING));
ENDS_WITH(OrchSubmission, token_name);

static const Type findings_type = TYPE(Findings,
    MEMBER(Findings, refusals, STRINGS), MEMBER(Findings, warnings, STRINGS));
/* clang-format on */

static void add_finding(Strings *list, const char *reason)
{
    if (list->count < MOST_FINDINGS)
        strings_add(list, text_or_empty(reason));
}

static void on_refuse(OrchFindings *table, const char *reason)
{
    add_finding(&CONTAINER_OF(table, Findings, table)->refusals, reason);
}

static void on_warn(OrchFindings *table, const char *reason)
{
    add_finding(&CONTAINER_OF(table, Findings, table)->warnings, reason);
}

INVOKER(invoke_review, OrchAdmission, OrchSubmission, Findings)
{
    results->table = (OrchFindings){sizeof results->table, on_refuse, on_warn};
    return table->review(plugin->self, call, arguments, &results->table);
}

static const PluginMethod methods[] = {
    /* A crash over one job need not fail the others that were being reviewed. */
    [ADMISSION_REVIEW] = {METHOD(OrchAdmission, review, invoke_review), .arguments = &sdk_submission_type,
                          .results = &findings_type, .timeout_ns = 5 * SECOND, .survives_restart = true},
};

Error *admission_review(const Plugin *plugin, Call *call, const OrchSubmission *submission, Findings *findings)
{
    return plugin_call(plugin, &admission_interface, ADMISSION_REVIEW, call, submission, findings);
}

void findings_free(Findings *findings)
{
    struct_clear(&findings_type, findings);
}

Error *admission_job_tree(const char *json_text, OrchValue **job)
{
    AUTO_JSON json_t *json = NULL;
    AUTO_VALUE Value *value = NULL;
    TRY(json_parse(json_text, strlen(json_text), &json));
    TRY(value_from_json(json, &value));
    *job = value_export(value);
    return NULL;
}

#define JOB_WITH(members)                                                                                              \
    "{\"ID\": \"check\", \"Name\": \"check\", \"Namespace\": \"default\", \"Type\": \"service\", \"Priority\": 50, "   \
    "\"Meta\": null, \"TaskGroups\": [{\"Name\": \"group\", \"Count\": 1, \"Tasks\": [{\"Name\": \"task\", "           \
    "\"Driver\": \"docker\", \"Env\": null, \"Resources\": {\"CPU\": 100, \"MemoryMB\": 300}, " members "}]}]}"

static Error *review_with_reasons(RuleContext *context, const OrchValue *job, OrchAction action)
{
    AUTO_FINDINGS Findings findings = {0};
    OrchSubmission submission = {sizeof submission, action, job, NULL};
    TRY(admission_review(context->plugin, &context->call, &submission, &findings));
    REQUIRE(!strings_contain(&findings.refusals, ""), "it refuses a job without giving a reason");
    REQUIRE(!strings_contain(&findings.warnings, ""), "it gives a warning that is empty");
    return NULL;
}

static Error *review_text(RuleContext *context, const char *json_text, OrchAction action)
{
    AUTO_FREE OrchValue *job = NULL;
    TRY(admission_job_tree(json_text, &job));
    return review_with_reasons(context, job, action);
}

static Error *review_sample(RuleContext *context, OrchAction action)
{
    const Value *sample = rule_input(context, "sample");
    if (!sample)
        return review_text(context, JOB_WITH("\"Config\": {\"image\": \"redis:latest\"}"), action);
    /* `job run -output` wraps the job. */
    AUTO_FREE OrchValue *job = value_export(value_get(sample, "Job") ?: sample);
    return review_with_reasons(context, job, action);
}

static Error *judges_every_action(RuleContext *context)
{
    for (int action = ORCH_ACTION_REGISTER; action <= ORCH_ACTION_LAUNCH + 1; action++)
        TRY(review_sample(context, (OrchAction)action));
    return NULL;
}

/* A config's keys and types are its driver's affair, so a submitter can send any. */
static Error *judges_odd_configs(RuleContext *context)
{
    TRY(review_text(context, JOB_WITH("\"Config\": null"), ORCH_ACTION_REGISTER));
    return review_text(context, JOB_WITH("\"Config\": {\"image\": 7, \"command\": [null]}"), ORCH_ACTION_REGISTER);
}

static Error *review_once(RuleContext *context)
{
    return review_sample(context, ORCH_ACTION_REGISTER);
}

static Error *review_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, review_once);
}

static const Rule rules[] = {
    {"it judges a job under every action, with a reason for each finding", .check = judges_every_action},
    {"it judges a job whose config is absent or of unexpected types", .check = judges_odd_configs},
    {"a cancelled review returns", .check = review_cancelled},
    {0},
};

const Interface admission_interface = {
    .name = "admission",
    .id = ORCH_ADMISSION,
    .table_size = sizeof(OrchAdmission),
    .runs_on = RUNS_ON_SERVER,
    METHODS(methods),
    .rules = rules,
    .fails_closed = true,
};
