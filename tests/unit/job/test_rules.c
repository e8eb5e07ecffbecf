/* The defaults that a job is given, and the jobs that are refused or warned of. */
#include "model/record/record_json.h"
#include "sample.h"

static void assert_json(const void *record, const char *wanted)
{
    AUTO_FREE char *json = record_to_json(record, false);
    for (char *quote = json; (quote = strchr(quote, '"'));)
        *quote = '\'';
    if (!strstr(json, wanted))
        fail_msg("wanted %s in %s", wanted, json);
}

static void defaults_depend_on_the_kind_of_job(void **state)
{
    (void)state;
    AUTO_RECORD Job *service = sample_job("", "", "");
    const Group *group = service->groups.items[0];
    assert_json(service, "'Namespace':'default','Region':'global','NodePool':'default'");
    assert_json(service, "'Priority':50,'Datacenters':['*']");
    assert_int_equal(group->count, 1);
    assert_int_equal(group->disk->size_mb, 300);
    assert_json(group->tasks.items[0]->restart,
                "'Attempts':2,'Interval':1800000000000,'Delay':15000000000,'Mode':'fail'");
    assert_json(group->reschedule,
                "'Delay':30000000000,'MaxDelay':3600000000000,'DelayFunction':'exponential','Unlimited':true");
    assert_json(group->tasks.items[0]->resources, "'CPU':100,'Cores':0,'MemoryMB':300");

    AUTO_RECORD Job *batch = sample_job("type = \"batch\"", "", "");
    assert_json(batch->groups.items[0]->restart, "'Attempts':3,'Interval':86400000000000");
    assert_json(batch->groups.items[0]->reschedule, "'Attempts':1,'Interval':86400000000000,'Delay':5000000000");
    AUTO_RECORD Job *system = sample_job("type = \"system\"", "", "");
    assert_null(system->groups.items[0]->reschedule);
}

static void a_zero_that_was_written_is_not_a_default(void **state)
{
    (void)state;
    AUTO_RECORD Job *job = sample_job(
        "reschedule {;unlimited = false;delay = \"1m\";}",
        "scaling {;min = 0;max = 3;};restart { attempts = 0 };reschedule { delay = \"9s\" };service {}",
        "restart { delay = \"0s\" };resources { cores = 2 };logs { enabled = false };kill_signal = \"sigint\"");
    const Group *group = job->groups.items[0];
    const Task *task = group->tasks.items[0];
    assert_int_equal(group->count, 0);
    assert_json(task->restart, "'Attempts':0,'Interval':1800000000000,'Delay':0");
    assert_true(!group->reschedule->unlimited && group->reschedule->delay_ns == 9 * SECOND);
    assert_true(task->resources->cpu_mhz == 0 && task->logs->disabled);
    assert_string_equal(task->kill_signal, "SIGINT");
    assert_string_equal(group->services.items[0]->name, "j-g");

    /* What the API shows can be sent back. */
    AUTO_FREE char *json = record_to_json(job, false);
    AUTO_RECORD Job *again = NULL;
    assert_succeeds(record_parse_json(&job_type, json, strlen(json), NULL, &again));
    job_canonicalize(again);
    assert_true(record_equal(job, again));
}

static void a_wrong_job_is_refused_with_the_field_and_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"id = \"a b\"", "", "", "\"id\" must not contain spaces"},
        {"priority = 101", "", "", "\"priority\" must be at most 100, not 101"},
        {"node_pool = \"a/b\"", "", "", "\"node_pool\" must be at most 128 letters"},
        {"group g {}", "", "", "group \"g\": an earlier one has the same name"},
        {"periodic { cron = \"@daily\" }", "", "", "\"periodic\" needs a job of type batch"},
        {"periodic { crons = [\"61 * * * *\"] }", "", "",
         "\"crons\": in the cron line \"61 * * * *\": the minute cannot be \"61\""},
        {"periodic { time_zone = \"Mars/Olympus\" }", "", "", "\"time_zone\": \"Mars/Olympus\" is not a time zone"},
        {"parameterized { payload = \"maybe\" }", "", "", "\"payload\" must be one of optional, required, forbidden"},
        {"constraint {;attribute = \"a\";regexp = \"(\";}", "", "",
         "constraint: \"value\": \"(\" is not a regular expression"},
        {"constraint {;attribute = \"a\";version = \"x\";}", "", "", "constraint: \"value\": "},
        {"constraint { operator = \"regex\" }", "", "",
         "\"operator\": unknown operator \"regex\"; did you mean \"regexp\"?"},
        {"affinity { weight = 0 }", "", "", "\"weight\" must not be 0"},
        {"spread {;target a { percent = 60 };target b { percent = 60 };}", "", "", "add up to 120 percent"},
        {"type = \"system\"", "count = 2", "", "\"count\" must be 0 or 1 in a system job"},
        {"type = \"batch\"", "update {}", "", "\"update\" is only for service and system jobs"},
        {"multiregion {}", "", "", "\"multiregion\": orch runs one region"},
        {"", "count = -1", "", "group \"g\": \"count\" must be at least 0, not -1"},
        {"", "count = 50001", "", "job_max_count of 50000"},
        {"", "count = 5;scaling { max = 3 }", "", "\"max\" must be at least 5"},
        {"", "restart { attempts = 9223372036854775807 }", "", "\"interval\" is 30m0s, too short"},
        {"", "reschedule { attempts = 1 }", "", "contradict each other"},
        {"", "network {;port a { static = 1 };port b { static = 1 };}", "",
         "port \"b\": \"static\" is 1, which port \"a\" holds too"},
        {"", "network {;port a {};port a { static = 1 };}", "", "another port has the same name"},
        {"", "network {;port a { static = 65536 };}", "", "must be at most 65535"},
        {"", "volume v {;type = \"csi\";source = \"s\";}", "", "offer it as a host_volume"},
        {"", "service {;connect {};}", "", "no Consul Connect"},
        {"", "task \"../x\" {}", "", "the name must have no slash"},
        {"", "task u { leader = true }", "leader = true", "2 tasks are the leader"},
        {"", "", "lifecycle { hook = \"prestart\" }", "no main task"},
        {"", "", "resources {;cpu = 1;cores = 1;}", "\"cores\" and \"cpu\" cannot both be set"},
        {"", "", "resources { memory_max = 10 }", "\"memory_max\" must be at least 300"},
        {"", "", "resources { memory = 9223372036854775807 }", "\"memory\" must be at most"},
        {"", "", "logs { max_files = 30 }", "300 MB, which must be less than the ephemeral_disk size"},
        {"", "", "kill_signal = \"TERM\"", "must be a signal such as"},
        {"", "", "artifact { destination = \"a/../../../x\" }", "leads out of the allocation's folder"},
        {"", "", "artifact { options = { checksum = \"md5:00\" } }", "the checksum must be"},
        {"", "volume data {}", "volume_mount { volume = \"date\" }", "no volume \"date\"; did you mean \"data\"?"},
        {"", "", "service { port = \"http\" }", "no network block has a port \"http\""},
        {"", "service { task = \"u\" }", "", "the group has no task \"u\""},
        {"", "service {;weights { passing = -1 };}", "", "\"passing\" must be at least 0"},
        {"", "", "identity { filepath = \"../../x\" }", "\"filepath\" leads out of the allocation's folder"},
        {"", "", "template {;change_mode = \"signal\";change_signal = \"hop\";}", "is not a signal"},
        {"", "", "config {;dynamic a {};}", "does not expand dynamic blocks"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_RECORD Job *job = sample_job(cases[i][0], cases[i][1], cases[i][2]);
        assert_fails_with(job_validate(job, &job_default_limits, NULL), cases[i][3]);
    }
}

static void repeat_last(void *list, size_t count)
{
    Records *records = list;
    while (records->count < count) {
        void *last = record_ref(vec_last(records));
        vec_push(records, last);
    }
}

static void a_job_of_too_many_parts_is_refused(void **state)
{
    (void)state;
    const char *constraint = "constraint {;attribute = \"a\";value = \"b\";}";
    AUTO_RECORD Job *job = sample_job(constraint, "", constraint);
    Task *task = job->groups.items[0]->tasks.items[0];
    repeat_last(&job->constraints, 1998);
    while (task->env.count < 10000)
        string_map_set(&task->env, ID_TEXT(id_new()), "");
    assert_succeeds(job_validate(job, &job_default_limits, NULL));
    repeat_last(&task->constraints, 2);
    assert_fails_with(job_validate(job, &job_default_limits, NULL), "2000 may apply to a group");
    record_unref(vec_pop(&task->constraints));
    string_map_set(&task->env, "one more", "");
    assert_fails_with(job_validate(job, &job_default_limits, NULL), "\"env\" has 10001 entries");
    repeat_last(&job->groups, 51);
    assert_fails_with(job_validate(job, &job_default_limits, NULL), "100000 to all groups");
    repeat_last(&job->groups, 2001);
    assert_fails_with(job_validate(job, &job_default_limits, NULL), "\"group\" has 2001 entries");
}

static void placement_rules_that_would_stall_the_scheduler_are_refused(void **state)
{
    (void)state;
    AUTO_RECORD Job *spread = sample_job("spread { attribute = \"${meta.rack}\" }", "", "");
    while (spread->spreads.count < 16)
        vec_push(&spread->spreads, record_ref(spread->spreads.items[0]));
    assert_succeeds(job_validate(spread, &job_default_limits, NULL));
    vec_push(&spread->groups.items[0]->spreads, record_ref(spread->spreads.items[0]));
    assert_fails_with(job_validate(spread, &job_default_limits, NULL), "17 spreads and distinct_property");

    AUTO_RECORD Job *wordy = sample_job("constraint {;attribute = \"${meta.rack}\";value = \"a\";}", "", "");
    AUTO_FREE char *value = xasprintf("%0*d", 256 << 10, 0);
    text_set(&wordy->constraints.items[0]->right, value);
    assert_fails_with(job_validate(wordy, &job_default_limits, NULL), "256 KiB of them may apply to a group");

    AUTO_RECORD Job *system = sample_job("type = \"system\"", "", "");
    while (system->groups.count < 201)
        vec_push(&system->groups, record_ref(system->groups.items[0]));
    assert_fails_with(job_validate(system, &job_default_limits, NULL), "has 201 entries, and the limit is 200");
}

static void a_job_of_too_many_cron_lines_is_refused(void **state)
{
    (void)state;
    AUTO_RECORD Job *job = sample_job("type = \"batch\";periodic {}", "", "");
    while (job->periodic->specs.count < 100)
        strings_add(&job->periodic->specs, "0 0 30 2 *");
    assert_succeeds(job_validate(job, &job_default_limits, NULL));
    strings_add(&job->periodic->specs, "@daily");
    assert_fails_with(job_validate(job, &job_default_limits, NULL), "\"crons\" has 101 entries, and the limit is 100");
}

static void only_what_was_written_and_has_no_effect_is_warned_of(void **state)
{
    (void)state;
    AUTO_STRINGS Strings warnings = {0};
    AUTO_RECORD Job *plain = sample_job("priority = 200", "network {;port a {};}", "");
    assert_succeeds(job_validate(plain, &job_widest_limits, &warnings));
    assert_int_equal(warnings.count, 0);

    AUTO_RECORD Job *job = sample_job("", "network { mbits = 10 }", "");
    assert_succeeds(job_validate(job, &job_default_limits, &warnings));
    assert_int_equal(warnings.count, 1);
    assert_string_equal(warnings.items[0], "group \"g\", network: \"mbits\" has no effect: bandwidth is not scheduled");
}

static void what_would_be_passed_over_is_warned_of(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"affinity {;attribute = \"${node.clas}\";value = \"a\";}", "", "nodes have no ${node.clas}"},
        {"spread { attribute = \"${metas.rack}\" }", "", "a name begins with attr., meta. or node."},
        {"spread { attribute = \"${node.name}\" }", "", "nodes have no ${node.name}"},
        {"constraint {;attribute = \"${meta.a}\";value = \"${node.id}\";}", "", "nodes have no ${node.id}"},
        {"constraint {;operator = \"distinct_hosts\";value = \"no\";}", "", "so distinct_hosts is on"},
        {"constraint {;distinct_hosts = true;attribute = \"a\";}", "", "\"attribute\" has no effect"},
        {"service {;provider = \"nomad\";cluster = \"east\";}", "", "\"cluster\" has no effect"},
        {"volume v {;type = \"host\";source = \"s\";attachment_mode = \"block-device\";}", "",
         "\"attachment_mode\" has no effect"},
        {"volume v {;type = \"host\";source = \"s\";}", "volume_mount {;volume = \"v\";selinux_label = \"z\";}",
         "\"selinux_label\" has no effect"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_STRINGS Strings warnings = {0};
        AUTO_RECORD Job *job = sample_job("", cases[i][0], cases[i][1]);
        assert_succeeds(job_validate(job, &job_default_limits, &warnings));
        if (warnings.count != 1 || !strstr(warnings.items[0], cases[i][2]))
            fail_msg("wanted only %s, and got %zu warnings", cases[i][2], warnings.count);
    }
}

/* A file's are converted as they are read, but the API takes any JSON. */
static void the_headers_of_a_check_are_lists_of_one_line_strings(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[\"a\"]", "must be a map"},
        {"{\"a\": 1}", "must be a map"},
        {"{\"a\": [[\"b\"]]}", "must be a map"},
        {"{\"a\\n\": \"b\"}", "line break"},
        {"{\"a\": [\"b\\r\"]}", "line break"},
        {"{\"a\": [\"b\", \"c\"], \"d\": \"e\", \"f\": null}", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_RECORD Job *job =
            sample_job("", "service {;check {;type = \"http\";path = \"/\";interval = \"1s\";timeout = \"1s\";};}", "");
        AUTO_JSON json_t *json = json_loads(cases[i][0], 0, NULL);
        assert_succeeds(value_from_json(json, &job->groups.items[0]->services.items[0]->checks.items[0]->header));
        if (cases[i][1])
            assert_fails_with(job_validate(job, &job_default_limits, NULL), cases[i][1]);
        else
            assert_succeeds(job_validate(job, &job_default_limits, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_depend_on_the_kind_of_job),
        cmocka_unit_test(a_zero_that_was_written_is_not_a_default),
        cmocka_unit_test(a_wrong_job_is_refused_with_the_field_and_the_cause),
        cmocka_unit_test(a_job_of_too_many_parts_is_refused),
        cmocka_unit_test(placement_rules_that_would_stall_the_scheduler_are_refused),
        cmocka_unit_test(a_job_of_too_many_cron_lines_is_refused),
        cmocka_unit_test(only_what_was_written_and_has_no_effect_is_warned_of),
        cmocka_unit_test(what_would_be_passed_over_is_warned_of),
        cmocka_unit_test(the_headers_of_a_check_are_lists_of_one_line_strings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
