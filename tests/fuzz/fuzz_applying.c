/* A user's job, or a node's description or reports, that a leader would let into the log can be applied, scheduled,
 * shown and saved. A fault there would stop every server, and again at each start. */
#include "api/request/views.h"
#include "model/cluster/protocol.h"
#include "model/job/job_validate.h"
#include "model/record/record_wire.h"
#include "sim/world.h"
#include "state/snapshot.h"
#include "target.h"

enum {
    /* So that each input is quick. */
    MOST_ALLOCS = 8
};

static bool take_job(World *world, const uint8_t *data, size_t size)
{
    AUTO_RECORD Job *job = NULL;
    AUTO_STRINGS Strings unknown = {0};
    AUTO_ERROR Error *error = record_parse_json(&job_type, (const char *)data, size, &unknown, &job);
    if (error)
        return false;
    job_canonicalize(job);
    if ((error = job_validate(job, &(JobLimits){job_default_limits.max_priority, MOST_ALLOCS}, NULL)))
        return false;
    world_register(world, TAKE(job));
    return true;
}

static bool take_node(World *world, const uint8_t *data, size_t size)
{
    AUTO_RECORD RegisterRequest *asked = NULL;
    AUTO_ERROR Error *error = record_unpack(&register_request_type, data, size, WIRE_MESSAGE, &asked);
    if (error || (error = node_validate(asked->node)))
        return false;
    asked->node->secret = asked->secret;
    world_do(world, asked->node);
    return true;
}

/* Each is taken to be of a real allocation, and from its node. */
static bool take_reports(World *world, const uint8_t *data, size_t size)
{
    AUTO_RECORD ReportRequest *asked = NULL;
    AUTO_ERROR Error *error = record_unpack(&report_request_type, data, size, WIRE_MESSAGE, &asked);
    if (error)
        return false;
    AUTO_RECORD ReportAllocs *command = record_new(&report_allocs_type);
    const Allocs *allocs = &state_job_entry(world->state, DEFAULT_NAMESPACE, "web")->allocs;
    VEC_EACH (report, &asked->reports) {
        const Alloc *alloc = allocs->items[report->alloc_id.bytes[0] % allocs->count];
        NodeReport *each = records_add_new(&command->reports, &node_report_type);
        report->alloc_id = alloc->id;
        each->node_id = alloc->node_id;
        each->report = record_ref(report);
    }
    world_must(world, command);
    return true;
}

static void show_and_save(const State *state)
{
    TREE_EACH (Node, node, &state->tables[TABLE_NODES]) {
        NodeView view = node_view(state, node);
        free(record_to_json(&view, false));
    }
    TREE_EACH (Alloc, alloc, &state->tables[TABLE_ALLOCS]) {
        AllocView view = alloc_view(state, alloc);
        free(record_to_json(&view, false));
    }
    AUTO_BUF Buf bytes = world_snapshot(state);
    State *copy = state_new();
    AUTO_ERROR Error *error = state_restore(copy, bytes.data, bytes.size);
    assert(!error);
    state_free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* This one keeps the quota plugins loaded. */
    static World *first;
    first = first ? first : world_new(1, NULL);

    World *world = world_new(1, NULL);
    for (int number = 0; number < 2; number++)
        world_add_node(world, world_node(number, 4000, 4000));
    world_register(world, world_job("web", "service", 2, 100, 100, "", "", ""));
    world_settle(world);
    if (take_job(world, data, size) || take_node(world, data, size) || take_reports(world, data, size)) {
        world_register(world, world_job("everywhere", "system", 1, 10, 10, "",
                                        ",'Networks':[{'DynamicPorts':[{'Label':'http'}]}]", ""));
        world_wait(world, 2 * SECOND);
        show_and_save(world->state);
        VEC_EACH (node, &world->state->node_slots)
            for (size_t at = 0; node && at < node->allocs.count; at++)
                world_report(world, node->allocs.items[at], CLIENT_FAILED);
        world_wait(world, 2 * SECOND);
        assert(world_faults(world) == 0);
    }
    world_free(world);
    return 0;
}
