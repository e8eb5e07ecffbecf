/* Describes the log, the scheduler's queues and the plan in flight. */
#include "server/report.h"

#include "server/members.h"
#include "server/parts.h"

static void put_cluster_peer(JsonWriter *json, const ClusterPeer *peer_state, bool leads)
{
    json_begin_object(json);
    json_put_string(json, "Name", peer_state->member ? peer_state->member->name : NULL);
    json_put_string(json, "Address", peer_state->log_address);
    json_put_bool(json, "Leader", peer_state->leader);
    json_put_bool(json, "Voter", peer_state->voter);
    json_put_bool(json, "Alive", peer_state->alive);
    if (peer_state->member)
        json_put_int(json, "NewestClusterVersion", peer_state->member->newest_version);
    if (peer_state->log_address && peer_state->silent_ms >= 0)
        json_put_float(json, "SilentSeconds", (double)peer_state->silent_ms / 1000);
    if (leads && peer_state->lag != INT64_MAX)
        json_put_int(json, "Lag", peer_state->lag);
    json_end_object(json);
}

static void put_raft(Server *server, JsonWriter *json)
{
    ConsensusStatus status = consensus_status(server->consensus);
    const Cluster *cluster = state_cluster(server->state);
    AUTO_VEC ClusterPeers peer_states = server_cluster_peers(server);
    json_put_object(json, "Raft");
    json_put_string(json, "State", status.role);
    json_put_int(json, "Term", (int64_t)status.term);
    json_put_int(json, "LastIndex", (int64_t)status.last_index);
    json_put_int(json, "CommitIndex", (int64_t)status.commit_index);
    json_put_int(json, "AppliedIndex", (int64_t)status.applied_index);
    json_put_int(json, "WritesInFlight", (int64_t)status.awaited);
    json_put_int(json, "SnapshotsTaken", (int64_t)status.snapshots_taken);
    json_put_int(json, "ClusterVersion", cluster ? cluster->version : 0);
    json_put_string(json, "Trouble", server_trouble(server));
    json_put_array(json, "Servers");
    VEC_EACH (peer_state, &peer_states)
        put_cluster_peer(json, &peer_state, server->leader);
    json_end_array(json);
    json_end_object(json);
}

static void put_plan(const Leader *leader, JsonWriter *json)
{
    json_write_key(json, "PlanInFlight");
    if (!leader->plan) {
        json_write_null(json);
        return;
    }
    json_begin_object(json);
    json_put_int(json, "ReadIndex", leader->plan->read_index);
    json_put_array(json, "Jobs");
    VEC_EACH (part, &leader->plan->parts) {
        json_begin_object(json);
        json_put_string(json, "Namespace", part->namespace_name);
        json_put_string(json, "ID", part->job_id);
        json_put_int(json, "Placements", (int64_t)part->placements.count);
        json_put_int(json, "OtherChanges", (int64_t)part->steps.count);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_scheduler(const Leader *leader, JsonWriter *json)
{
    BrokerStats stats = broker_stats(leader->broker);
    json_put_object(json, "Scheduler");
    json_put_float(json, "StalledSeconds", (double)leader->stalled_ns / SECOND);
    json_put_int(json, "ReadyJobs", stats.ready_jobs);
    json_put_int(json, "WaitingJobs", stats.waiting_jobs);
    json_put_int(json, "Audits", stats.audits);
    json_put_array(json, "Waiting");
    VEC_EACH (work, &stats.waiting) {
        json_begin_object(json);
        json_put_string(json, "Namespace", work.namespace_name);
        json_put_string(json, "For", work.for_quota ? "quota" : "room");
        json_put_int(json, "Jobs", work.jobs);
        json_put_int(json, "Allocations", work.allocs);
        json_end_object(json);
    }
    json_end_array(json);
    vec_free(&stats.waiting);
    put_plan(leader, json);
    json_end_object(json);
}

void server_put_report(Server *server, JsonWriter *json)
{
    put_raft(server, json);
    json_put_int(json, "Heartbeats", node_calls_heartbeats(server->node_calls));
    if (server->leader)
        put_scheduler(server->leader, json);
}
