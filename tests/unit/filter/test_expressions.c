/* What filters match, and what is said of wrong ones. */
#include "api/filter/filter.h"
#include "model/job/job.h"
#include "model/record/record_json.h"
#include "support/loop.h"

static const char job_json[] =
    "{\"ID\": \"web-api\", \"Type\": \"batch\", \"Priority\": 70, \"Datacenters\": [\"east\", \"west\"],"
    " \"Name\": \"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\","
    " \"Meta\": {\"team\": \"ops\", \"a.b/c\": \"odd\"}, \"ParameterizedJob\": {\"Payload\": \"required\"},"
    " \"TaskGroups\": [{\"Name\": \"g\", \"Count\": 2, \"Tasks\": [{\"Name\": \"t\", \"Config\": {\"level\": 3}}]},"
    "                  {\"Name\": \"h\", \"Count\": 0}]}";

static Error *try_filter(const char *text, bool *matches)
{
    AUTO_RECORD Job *job = NULL;
    AUTO_FILTER Filter *filter = NULL;
    assert_succeeds(record_parse_json(&job_type, job_json, sizeof job_json - 1, NULL, &job));
    record_fill_defaults(job);
    TRY(filter_parse(text, &job_type, &filter));
    return filter_matches(filter, job, matches);
}

static void each_filter_and_its_negation_give_opposite_answers(void **state)
{
    (void)state;
    static const char *const true_ones[] = {
        "Type == \"batch\"",
        "Type==batch",
        "Type != `service`",
        "Priority == 70 and Priority == \"70\" and Priority != -70 and Priority == 70.0",
        "Stop == false or Stop is nil",
        "ParentID == \"\" and ParameterizedJob is not nil",
        "Periodic is nil and Periodic.TimeZone != UTC",
        "ParameterizedJob.Payload == required",
        "east in Datacenters and eas not in Datacenters and Datacenters contains \"west\"",
        "\"b-a\" in ID and ID not contains x",
        "ID matches \"^web-(api|admin)$\" and ID not matches `^\\d`",
        "team in Meta and ops not in Meta",
        "Meta.team == ops and Meta[\"a.b/c\"] == odd and \"/Meta/a.b~1c\" == odd",
        "Meta.absent != \"\" and Meta.absent is empty and Meta.absent not matches \".*\"",
        "Meta is not empty and Constraints is empty",
        "TaskGroups.0.Tasks[0].Config.level == 3 and TaskGroups.7.Name is nil",
        "Type == batch or Type == service and Priority == 1",
        "not Type == service and not not (Priority == 1 or Priority == 70)",
        "any TaskGroups as group { group.Count == 0 and Type == batch }",
        "not all TaskGroups as _, group { group.Count == 0 }",
        "any TaskGroups as at, group { at == 0 and any group.Tasks as task { task.Name == t } }",
        "any Meta as key { key == team } and any Meta as key, value { value == odd }",
        "all Datacenters as name { name matches \"st$\" } and all Constraints as each { each is nil }",
    };
    for (size_t at = 0; at < COUNT_OF(true_ones); at++) {
        AUTO_FREE char *negation = xasprintf(" not (%s) ", true_ones[at]);
        bool plain = false, negated = true;
        assert_succeeds(try_filter(true_ones[at], &plain));
        assert_succeeds(try_filter(negation, &negated));
        if (!plain || negated)
            fail_msg("wrong answer for: %s", true_ones[at]);
    }
}

static void a_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Typ == batch", "no field \"Typ\"; did you mean \"Type\"?"},
        {"any TaskGroups as g { g.Cuont == 1 }", "did you mean \"Count\"?"},
        {"any TaskGroups as g { g.Count == 1 } and g.Count == 1", "no field \"g\""},
        {"Type = batch", "at column 6, one of =="},
        {"Type == ", "it ends where a value should come"},
        {"Type == \"batch", "a closing quote"},
        {"Type == \"\\d\"", "wrong escape"},
        {"(Type == batch", "\")\""},
        {"Type == batch Priority == 1", "at column 15"},
        {"Priority == high", "Priority is a number"},
        {"Stop == maybe", "true or false"},
        {"Datacenters == east", "several values"},
        {"Priority matches \"7\"", "no text"},
        {"7 in Priority", "nothing is in it"},
        {"g in TaskGroups", "any TaskGroups as"},
        {"ID.Inner == 1", "has nothing in it"},
        {"\"batch\" == Type", "where a field should be"},
        {"ID matches \"(\"", "missing closing parenthesis"},
        {"any ID as x { x == 1 }", "no list or map"},
        {"Name matches \"^(a+)+$\"", "too many steps"},
        {"((((((((((((((((((((((((((((((((((ID == 1", "nested more than 32"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++)
        assert_fails_with(try_filter(cases[at][0], &(bool){false}), cases[at][1]);
}

static void a_filter_cut_off_anywhere_is_refused(void **state)
{
    (void)state;
    const char *whole = "not (any TaskGroups as at, g { \"/g/Name\" matches `g` or Meta[\"t\\\"\"] is not empty })";
    for (size_t size = 1; size < strlen(whole); size++) {
        AUTO_FREE char *start = xmemdup(whole, size);
        assert_fails_with(try_filter(start, &(bool){false}), "the filter is wrong");
    }
    assert_succeeds(try_filter(whole, &(bool){false}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_filter_and_its_negation_give_opposite_answers),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(a_filter_cut_off_anywhere_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
