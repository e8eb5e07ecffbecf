/* Bytes from another agent are refused, or give a message that can be used, whichever message they are read as. */
#include "model/cluster/protocol.h"
#include "model/cluster/query.h"
#include "round_trip.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const Type *const types[] = {&register_request_type, &heartbeat_request_type, &heartbeat_reply_type,
                                 &pull_request_type,     &pull_reply_type,        &report_request_type,
                                 &watch_request_type,    &watch_reply_type};
    for (size_t at = 0; at < COUNT_OF(types); at++) {
        AUTO_RECORD void *record = NULL;
        AUTO_ERROR Error *error = record_unpack(types[at], data, size, WIRE_MESSAGE, &record);
        if (error)
            continue;
        require_round_trip(types[at], record);
        if (types[at] == &register_request_type)
            error_free(node_validate(((RegisterRequest *)record)->node));
        CLEANUP(known_jobs_free) Hash jobs = {0};
        if (types[at] == &pull_reply_type)
            error_free(pull_reply_link_jobs(record, &jobs));
    }
    return 0;
}
