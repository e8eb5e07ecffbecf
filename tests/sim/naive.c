/* A second, slow opinion on what fits. */
#include <regex.h>

#include "sim/sim.h"

bool naive_is_batch(const Job *job)
{
    return job->kind == JOB_BATCH || job->kind == JOB_SYSBATCH;
}

bool naive_is_per_node(const Job *job)
{
    return job->kind == JOB_SYSTEM || job->kind == JOB_SYSBATCH;
}

static bool is_unended(const Alloc *alloc)
{
    return alloc->status == CLIENT_PENDING || alloc->status == CLIENT_RUNNING;
}

bool naive_is_live(const Alloc *alloc)
{
    return alloc->desired == DESIRED_RUN && is_unended(alloc);
}

bool naive_same_job(const Job *a, const Job *b)
{
    return strcmp(a->id, b->id) == 0 && strcmp(a->namespace_name, b->namespace_name) == 0;
}

static const Group *group_of(const Alloc *alloc)
{
    return alloc->job->groups.items[alloc->group];
}

static const char *rack_of(const Node *node)
{
    return string_map_get(&node->meta, "rack");
}

static bool holds(const Constraint *constraint, const Node *node)
{
    const char *operand = constraint->operand, *rack = rack_of(node);
    if (text_equal(operand, "distinct_hosts"))
        return true;
    if (text_equal(operand, "distinct_property") || text_equal(operand, "is_set"))
        return rack;
    if (text_equal(operand, "=") || text_equal(operand, "!="))
        return (rack && text_equal(rack, constraint->right)) == text_equal(operand, "=");
    if (text_equal(operand, "version"))
        return strtol(string_map_get(&node->meta, "release") + strlen("1."), NULL, 10) >=
               strtol(constraint->right + strlen(">= 1."), NULL, 10);
    regex_t pattern;
    if (!text_equal(operand, "regexp") || regcomp(&pattern, constraint->right, REG_EXTENDED | REG_NOSUB))
        sim_fail("the checker does not know the operator %s", operand);
    bool matches = rack && regexec(&pattern, rack, 0, NULL, 0) == 0;
    regfree(&pattern);
    return matches;
}

bool naive_meets_constraints(const Job *job, const Group *group, const Node *node, bool running)
{
    bool meets = strings_contain(&job->datacenters, "*") || strings_contain(&job->datacenters, node->datacenter);
    meets = meets && (text_equal(job->node_pool, "all") || text_equal(job->node_pool, node->pool));
    meets = meets && (running || node->drivers.items[0]->healthy);
    /* The static volume. volume_checker.c knows the others. */
    VEC_EACH (volume, &group->volumes)
        meets = meets && (volume->access_mode || records_find(&node->host_volumes, volume->source));
    VEC_EACH (constraint, &job->constraints)
        meets = meets && holds(constraint, node);
    VEC_EACH (constraint, &group->constraints)
        meets = meets && holds(constraint, node);
    return meets;
}

static bool keeps_one(const State *state, const Job *job, const Group *only, const Constraint *constraint,
                      const Node *node, const Alloc *gone, const Allocs *finished)
{
    bool by_host = text_equal(constraint->operand, "distinct_hosts");
    if (!by_host && !text_equal(constraint->operand, "distinct_property"))
        return true;
    long count = 1;
    AUTO_VEC Allocs counted = {0};
    TREE_EACH (Alloc, alloc, &state->tables[TABLE_ALLOCS])
        if (alloc != gone && naive_is_live(alloc))
            vec_push(&counted, alloc);
    VEC_EACH (alloc, finished)
        vec_push(&counted, alloc);
    VEC_EACH (alloc, &counted) {
        if (!naive_same_job(alloc->job, job) || (only && !text_equal(group_of(alloc)->name, only->name)))
            continue;
        const Node *other = tree_find(&state->tables[TABLE_NODES], &(Node){RECORD_OF(node_type), .id = alloc->node_id});
        count += other && (by_host ? other == node : rack_of(other) && text_equal(rack_of(other), rack_of(node)));
    }
    return count <= (by_host ? 1 : strtol(constraint->right, NULL, 10));
}

bool naive_keeps_distinct(const State *state, const Job *job, const Group *group, const Node *node, const Alloc *gone,
                          const Allocs *finished)
{
    bool keeps = true;
    VEC_EACH (constraint, &job->constraints)
        keeps = keeps && keeps_one(state, job, NULL, constraint, node, gone, finished);
    VEC_EACH (constraint, &group->constraints)
        keeps = keeps && keeps_one(state, job, group, constraint, node, gone, finished);
    return keeps;
}

typedef struct {
    int64_t cpu, memory, disk, cores, gpus, count;
} Sum;

static void add_group(Sum *sum, const Group *group)
{
    sum->count++;
    sum->disk += group->disk->size_mb;
    VEC_EACH (task, &group->tasks) {
        sum->cpu += task->resources->cores ? 0 : task->resources->cpu_mhz;
        sum->memory += task->resources->memory_mb;
        sum->cores += task->resources->cores;
        VEC_EACH (device, &task->resources->devices)
            sum->gpus += device->count;
    }
}

/* Returns false if the number was there already. */
static bool take(Ints *taken, int64_t number)
{
    VEC_EACH (each, taken)
        if (each == number)
            return false;
    vec_push(taken, number);
    return true;
}

typedef struct {
    Sum sum;
    Ints ports, cores, gpus;
} Taken;

static void taken_free(Taken *taken)
{
    vec_free(&taken->ports);
    vec_free(&taken->cores);
    vec_free(&taken->gpus);
}

static const char *take_alloc(Taken *taken, const Alloc *alloc)
{
    add_group(&taken->sum, group_of(alloc));
    if (!alloc->assignment)
        return NULL;
    VEC_EACH (port, &alloc->assignment->ports)
        if (!take(&taken->ports, port->value))
            return "a port";
    VEC_EACH (cores, &alloc->assignment->cores) {
        taken->sum.cpu += cores->cpu_mhz;
        VEC_EACH (id, &cores->ids)
            if (!take(&taken->cores, id))
                return "a core";
    }
    VEC_EACH (device, &alloc->assignment->devices)
        VEC_EACH (unit, &device->units)
            if (!take(&taken->gpus, unit))
                return "a device";
    return NULL;
}

static int64_t count_free(Ints *taken, int64_t first, int64_t last)
{
    int64_t free = last - first + 1;
    VEC_EACH (each, taken)
        free -= each >= first && each <= last;
    return free;
}

static const char *take_group(Taken *taken, const Group *group, const Node *node)
{
    Sum wanted = {0};
    add_group(&wanted, group);
    add_group(&taken->sum, group);
    taken->sum.cpu += wanted.cores * (node->total.cpu_mhz / (int64_t)node->cores.count);
    VEC_EACH (network, &group->networks) {
        VEC_EACH (port, &network->static_ports)
            if (!take(&taken->ports, port->value))
                return "a port";
        if (count_free(&taken->ports, node->min_dynamic_port, node->max_dynamic_port) <
            (int64_t)network->dynamic_ports.count)
            return "the dynamic ports";
    }
    if (count_free(&taken->cores, 0, (int64_t)node->cores.count - 1) < wanted.cores)
        return "the cores";
    return count_free(&taken->gpus, 0, (node->devices.count ? node->devices.items[0]->count : 0) - 1) < wanted.gpus
               ? "the devices"
               : NULL;
}

const char *naive_overflow(const State *state, const Node *node, const Job *job, const Group *group, const Alloc *gone,
                           int64_t evicts)
{
    CLEANUP(taken_free) Taken taken = {0};
    VEC_EACH (port, &node->reserved_ports)
        take(&taken.ports, port);
    const char *over = NULL;
    TREE_EACH (Alloc, alloc, &state->tables[TABLE_ALLOCS]) {
        if (over || alloc == gone || !id_equal(alloc->node_id, node->id) || !is_unended(alloc) ||
            (alloc->history && alloc->history->handed_over))
            continue;
        if (!evicts || naive_same_job(alloc->job, job) ||
            (alloc->desired == DESIRED_RUN && alloc->job->priority > evicts))
            over = take_alloc(&taken, alloc);
    }
    over = over || !group ? over : take_group(&taken, group, node);
    if (taken.sum.cpu > node->total.cpu_mhz - node->reserved.cpu_mhz)
        return "the CPU";
    if (taken.sum.memory > node->total.memory_mb - node->reserved.memory_mb)
        return "the memory";
    return taken.sum.disk > node->total.disk_mb ? "the disk" : over;
}

static const char *quota_name(const State *state, const Job *job)
{
    TREE_EACH (Namespace, each, &state->tables[TABLE_NAMESPACES])
        if (text_equal(each->name, job->namespace_name))
            return each->quota;
    return NULL;
}

static bool within(int64_t limit, int64_t wanted, int64_t total)
{
    return !wanted || !limit || total <= limit;
}

static Sum sum_of(const Alloc *alloc)
{
    Sum sum = {0};
    add_group(&sum, group_of(alloc));
    for (size_t at = 0; alloc->assignment && at < alloc->assignment->cores.count; at++)
        sum.cpu += alloc->assignment->cores.items[at]->cpu_mhz;
    return sum;
}

static void add_excess(Sum *total, Sum own, Sum covered)
{
    total->cpu += MAX(own.cpu - covered.cpu, 0);
    total->memory += MAX(own.memory - covered.memory, 0);
    total->cores += MAX(own.cores - covered.cores, 0);
    total->gpus += MAX(own.gpus - covered.gpus, 0);
    total->count += MAX(own.count - covered.count, 0);
}

static bool awaits(const Alloc *alloc, const Alloc *other)
{
    if (!alloc || !alloc->history || !alloc->history->awaits_quota || !is_unended(alloc))
        return false;
    VEC_EACH (id, &alloc->history->awaited)
        if (id_equal(id, other->id))
            return true;
    return !alloc->history->awaited.count && id_equal(alloc->history->previous, other->id);
}

void naive_check_awaited(const State *state, const Alloc *alloc)
{
    if (!alloc->history || !is_unended(alloc))
        return;
    size_t left = alloc->history->awaits_quota ? MAX(alloc->history->awaited.count, 1) : 0;
    TREE_EACH (Alloc, other, &state->tables[TABLE_ALLOCS]) {
        bool yields =
            other->history && other->history->yields_quota && id_equal(other->history->preempted_by, alloc->id);
        if (yields && is_unended(other) && !awaits(alloc, other))
            sim_fail("job %s: an allocation has the quota of one that still runs", alloc->job->id);
        left -= is_unended(other) && awaits(alloc, other);
    }
    if (left)
        sim_fail("job %s: an allocation waits for one that has ended", alloc->job->id);
}

bool naive_has_lender(const State *state, const Alloc *alloc)
{
    if (!alloc->history || !alloc->history->awaits_quota)
        return false;
    TREE_EACH (Alloc, other, &state->tables[TABLE_ALLOCS])
        if (awaits(alloc, other) && text_equal(quota_name(state, other->job), quota_name(state, alloc->job)))
            return true;
    return false;
}

static bool may_be_rescheduled(const Alloc *alloc)
{
    return alloc->job->kind == JOB_SERVICE && alloc->desired == DESIRED_RUN && !is_unended(alloc);
}

bool naive_within_quota(const State *state, const Job *job, const Group *group, int64_t more, const Alloc *gone)
{
    const char *name = quota_name(state, job);
    const QuotaResources *limit = NULL;
    TREE_EACH (Quota, quota, &state->tables[TABLE_QUOTAS])
        limit = text_equal(quota->name, name) ? quota->limits.items[0]->resources : limit;
    if (!limit)
        return true;
    Sum wanted = {0}, total = {0};
    add_group(&wanted, group);
    int64_t fastest_mhz = 0;
    TREE_EACH (Node, node, &state->tables[TABLE_NODES])
        fastest_mhz = MAX(fastest_mhz, node->total.cpu_mhz / (int64_t)node->cores.count);
    wanted.cpu += wanted.cores * fastest_mhz;
    for (int64_t each = 0; each < more; each++)
        add_excess(&total, wanted, (Sum){0});
    TREE_EACH (Alloc, alloc, &state->tables[TABLE_ALLOCS]) {
        if (!text_equal(quota_name(state, alloc->job), name))
            continue;
        naive_check_awaited(state, alloc);
        bool is_awaiting = alloc->history && alloc->history->awaits_quota && is_unended(alloc);
        bool is_gone = more ? alloc == gone : awaits(gone, alloc);
        Sum covered = {0};
        if (is_awaiting && (more || alloc != gone))
            TREE_EACH (Alloc, other, &state->tables[TABLE_ALLOCS])
                if (awaits(alloc, other) && other != gone && text_equal(quota_name(state, other->job), name))
                    add_excess(&covered, sum_of(other), (Sum){0});
        if ((!is_gone || is_awaiting) && (is_unended(alloc) || (more && may_be_rescheduled(alloc))))
            add_excess(&total, sum_of(alloc), covered);
    }
    return within(limit->cpu_mhz, wanted.cpu, total.cpu) && within(limit->memory_mb, wanted.memory, total.memory) &&
           within(limit->cores, wanted.cores, total.cores) && within(limit->allocations, 1, total.count) &&
           within(limit->devices.count ? limit->devices.items[0]->count : 0, wanted.gpus, total.gpus);
}
