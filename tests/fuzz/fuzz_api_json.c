/* A request's body is refused, or gives a record that can be checked, shown and stored. */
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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
