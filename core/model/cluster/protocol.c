/* The field tables of the messages between client and server. */
#include "model/cluster/protocol.h"

#include "model/record/record_wire.h"

/* clang-format off */
const Type register_request_type = TYPE(RegisterRequest,
    FIELD(RegisterRequest, node, RECORD, 1, NULL, .flags = FIELD_REQUIRED, .type = &node_type),
    FIELD(RegisterRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED));

const Type heartbeat_request_type = TYPE(HeartbeatRequest,
    FIELD(HeartbeatRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(HeartbeatRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(HeartbeatRequest, instance, ID, 3, NULL, .since = 2));

const Type heartbeat_reply_type = TYPE(HeartbeatReply,
    FIELD(HeartbeatReply, interval_ns, DURATION, 1, NULL),
    FIELD(HeartbeatReply, region, STRING, 2, NULL),
    FIELD(HeartbeatReply, servers, STRINGS, 3, NULL),
    FIELD(HeartbeatReply, leader, STRING, 4, NULL),
    FIELD(HeartbeatReply, newest_version, INT, 5, NULL, .since = 2),
    FIELD(HeartbeatReply, cluster_version, INT, 6, NULL, .since = 2));

const Type sign_request_type = TYPE(SignRequest,
    FIELD(SignRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(SignRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(SignRequest, alloc_id, ID, 3, NULL, .flags = FIELD_REQUIRED),
    FIELD(SignRequest, task, STRING, 4, NULL, .flags = FIELD_REQUIRED),
    FIELD(SignRequest, identity, STRING, 5, NULL, .flags = FIELD_REQUIRED));

const Type sign_reply_type = TYPE(SignReply,
    FIELD(SignReply, jwt, STRING, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(SignReply, ttl_ns, DURATION, 2, NULL));

const Type turn_request_type = TYPE(TurnRequest,
    FIELD(TurnRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(TurnRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(TurnRequest, alloc_id, ID, 3, NULL, .flags = FIELD_REQUIRED),
    FIELD(TurnRequest, stage, INT, 4, NULL));

const Type pull_request_type = TYPE(PullRequest,
    FIELD(PullRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(PullRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(PullRequest, epoch, ID, 3, NULL),
    FIELD(PullRequest, index, INT, 4, NULL),
    FIELD(PullRequest, wait_ns, DURATION, 5, NULL),
    FIELD(PullRequest, after_create_index, INT, 6, NULL),
    FIELD(PullRequest, after_id, ID, 7, NULL),
    FIELD(PullRequest, instance, ID, 8, NULL, .since = 2));

const Type packed_job_type = TYPE(PackedJob,
    FIELD(PackedJob, revision, INT, 1, NULL),
    FIELD(PackedJob, bytes, BYTES, 2, NULL));

const Type pull_reply_type = TYPE(PullReply,
    FIELD(PullReply, epoch, ID, 1, NULL),
    FIELD(PullReply, index, INT, 2, NULL),
    FIELD(PullReply, full, BOOL, 3, NULL),
    FIELD(PullReply, allocs, LIST, 4, NULL, .type = &alloc_type),
    FIELD(PullReply, jobs, LIST, 5, NULL, .type = &packed_job_type),
    FIELD(PullReply, more, BOOL, 6, NULL),
    FIELD(PullReply, volumes, LIST, 20, NULL, .since = 2, .type = &volume_type),
    FIELD(PullReply, drain_left_ns, DURATION, 7, NULL, .since = 2));

const Type volume_report_request_type = TYPE(VolumeReportRequest,
    FIELD(VolumeReportRequest, secret, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(VolumeReportRequest, report, RECORD, 2, NULL, .flags = FIELD_REQUIRED, .type = &volume_report_type));

const Type report_request_type = TYPE(ReportRequest,
    FIELD(ReportRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(ReportRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(ReportRequest, reports, LIST, 3, NULL, .type = &alloc_report_type),
    FIELD(ReportRequest, instance, ID, 4, NULL, .since = 2));

const Type drain_request_type = TYPE(DrainRequest,
    FIELD(DrainRequest, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(DrainRequest, secret, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(DrainRequest, instance, ID, 3, NULL),
    FIELD(DrainRequest, drain, RECORD, 4, NULL, .type = &drain_type));

const Type drain_reply_type = TYPE(DrainReply,
    FIELD(DrainReply, is_draining, BOOL, 1, NULL));
/* clang-format on */

Error *pull_reply_link_jobs(PullReply *reply, Hash *known)
{
    AUTO_HASH Hash by_revision = {0};
    VEC_EACH (packed, &reply->jobs) {
        Job *job = hash_get(known, buf_text(&packed->bytes), packed->bytes.size);
        if (!job) {
            TRY(record_unpack(&job_type, packed->bytes.data, packed->bytes.size, WIRE_MESSAGE, &job));
            hash_put(known, buf_text(&packed->bytes), packed->bytes.size, job);
        }
        hash_put(&by_revision, &packed->revision, sizeof packed->revision, job);
    }
    VEC_EACH (alloc, &reply->allocs)
        TRY(alloc_link_job(alloc, hash_get(&by_revision, &alloc->job_revision, sizeof alloc->job_revision)));
    return NULL;
}

void known_jobs_free(Hash *known)
{
    HASH_EACH (slot, known)
        record_unref(slot->value);
    hash_free(known);
}
