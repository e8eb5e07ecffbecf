/* A request's body is refused, or gives a record that can be checked, shown and stored. */
#include "base/data/json_size.h"
#include "model/cluster/quota.h"
#include "model/job/job_validate.h"
#include "round_trip.h"
#include "state/state.h"
#include "target.h"

static void check_job(Job *job)
{
    job_canonicalize(job);
    AUTO_STRINGS Strings warnings = {0};
    error_free(job_validate(job, &job_default_limits, &warnings));
}

static void count(json_t *json, JsonSize *counted)
{
    counted->values++;
    counted->containers += json_is_object(json) || json_is_array(json);
    counted->strings += json_is_string(json);
    counted->longest_string = MAX(counted->longest_string, json_string_length(json));
    for (size_t at = 0; at < json_array_size(json); at++)
        count(json_array_get(json, at), counted);
    for (void *each = json_object_iter(json); each; each = json_object_iter_next(json, each))
        count(json_object_iter_value(each), counted);
}

static void check_measure(const char *text, size_t size)
{
    JsonSize measured = json_measure(text, size), counted = {0};
    AUTO_JSON json_t *json = json_loadb(text, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    if (!json)
        return;
    count(json, &counted);
    assert(measured.values == counted.values && measured.containers == counted.containers);
    assert(measured.strings == counted.strings && measured.longest_string >= counted.longest_string);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_measure((const char *)data, size);
    const Type *const types[] = {&job_type, &quota_type, &namespace_type, &node_pool_type, &scheduler_settings_type};
    for (size_t at = 0; at < COUNT_OF(types); at++) {
        AUTO_RECORD void *record = NULL;
        AUTO_STRINGS Strings unknown = {0};
        AUTO_ERROR Error *error = record_parse_json(types[at], (const char *)data, size, &unknown, &record);
        if (error)
            continue;
        if (types[at] == &job_type)
            check_job(record);
        if (types[at] == &quota_type)
            error_free(quota_validate(record));
        require_round_trip(types[at], record);
    }
    return 0;
}
