/* Gathers a group's needs, and tests nodes against them. */
#include "model/fit/needs.h"

#include "model/cluster/cluster.h"
#include "model/fit/usage.h"
#include "model/fit/volumes.h"
#include "model/job/identities.h"
#include "model/record/record_wire.h"

Target target_parse(const char *text)
{
    text = text_or_empty(text);
    if (!text_after(text, "${") || !text_ends_with(text, "}"))
        return (Target){xstrdup(text), false};
    AUTO_FREE char *name = xmemdup(text + 2, strlen(text) - 3);
    return (Target){text_trimmed(name), true};
}

const char *target_value(Target target, const Node *node, IdText *room)
{
    return target.is_fact ? node_fact(node, target.text, room) : target.text;
}

static Comparison comparison_new(const char *left, const char *operand, const char *right, int64_t weight)
{
    return (Comparison){target_parse(left), target_parse(right), operand, matcher_new(operand), weight};
}

static void comparison_free(Comparison comparison)
{
    free(comparison.left.text);
    free(comparison.right.text);
    matcher_free(comparison.matcher);
}

static bool comparison_holds(const Comparison *comparison, const Node *node)
{
    IdText left, right;
    return matcher_test(comparison->matcher, target_value(comparison->left, node, &left),
                        target_value(comparison->right, node, &right));
}

/* Takes over what the need holds. The same need from several tasks is kept once. */
static void add_need(Needs *needs, Need need)
{
    AUTO_FREE char *key = xasprintf("%d%s", need.kind, need.label);
    if (hash_put_text(&needs->labels, key, needs)) {
        free(need.label);
        comparison_free(need.comparison);
        return;
    }
    vec_push(&needs->all, need);
}

static void add_constraints(Needs *needs, const Constraints *constraints, bool whole_job)
{
    VEC_EACH (each, constraints) {
        const char *left = text_or_empty(each->left), *right = text_or_empty(each->right);
        if (text_equal(each->operand, OPERAND_DISTINCT_HOSTS)) {
            bool is_on;
            if (!text_read_bool(right, &is_on) || is_on)
                vec_push(&needs->distincts,
                         (Distinct){target_parse("${node.unique.id}"), 1, whole_job, xstrdup(OPERAND_DISTINCT_HOSTS)});
        } else if (text_equal(each->operand, OPERAND_DISTINCT_PROPERTY)) {
            int64_t limit = MAX(strtoll(right, NULL, 10), 1);
            vec_push(&needs->distincts, (Distinct){target_parse(left), limit, whole_job,
                                                   xasprintf(OPERAND_DISTINCT_PROPERTY " %s", left)});
            add_need(needs, (Need){NEED_PROPERTY, xasprintf("%s is_set", left),
                                   .comparison = comparison_new(left, "is_set", "", 0)});
        } else {
            add_need(needs,
                     (Need){NEED_CONSTRAINT, xasprintf("%s %s%s%s", left, each->operand, *right ? " " : "", right),
                            .comparison = comparison_new(left, each->operand, right, 0)});
        }
    }
}

static void add_affinities(Needs *needs, const Affinities *affinities)
{
    VEC_EACH (each, affinities)
        vec_push(&needs->affinities, comparison_new(each->left, each->operand, each->right, each->weight));
}

static void add_networks(Needs *needs, const Group *group)
{
    VEC_EACH (network, &group->networks) {
        const char *mode = text_or(network->mode, "host");
        if (!text_equal(mode, "host") && !text_equal(mode, "none"))
            add_need(needs, (Need){NEED_NETWORK_MODE, xasprintf("network mode %s", mode), .name = mode});
    }
    AUTO_VEC PortWishes wishes = group_ports(group);
    VEC_EACH (wish, &wishes) {
        const char *name = text_or(wish.port->host_network, DEFAULT_HOST_NETWORK);
        add_need(needs, (Need){NEED_HOST_NETWORK, xasprintf("an address on host network %s", name), .name = name});
    }
}

static void add_volumes(Needs *needs, const Group *group)
{
    VEC_EACH (volume, &group->volumes) {
        bool has_mode = !text_is_empty(volume->access_mode);
        bool is_device = text_equal(volume->attachment_mode, ATTACH_BLOCK_DEVICE);
        char *label = xasprintf("%shost volume %s%s%s%s%s", volume->read_only ? "" : "writable ", volume->source,
                                volume->per_alloc ? "[N]" : "", has_mode ? " for " : "",
                                text_or_empty(volume->access_mode), is_device ? " as a block device" : "");
        add_need(needs, (Need){NEED_VOLUME, label, volume->source, .volume = volume});
        if (volume->per_alloc)
            add_need(needs, (Need){NEED_VERSION, xstrdup("an orch that knows per_alloc"), .version = 2});
    }
}

bool group_exposes_named_identities(const Group *group)
{
    VEC_EACH (task, &group->tasks)
        VEC_EACH (identity, &task->identities)
            if (identity_is_exposed(identity))
                return true;
    return false;
}

Needs needs_of(const Job *job, const Group *group)
{
    Needs needs = {.job = job};
    AUTO_FREE char *datacenters = strings_join(&job->datacenters, " or ");
    add_need(&needs, (Need){NEED_DATACENTER, .label = xasprintf("datacenter %s", datacenters)});
    add_need(&needs, (Need){NEED_POOL, xasprintf("node pool %s", job->node_pool), .name = job->node_pool});
    add_constraints(&needs, &job->constraints, true);
    add_constraints(&needs, &group->constraints, false);
    add_affinities(&needs, &job->affinities);
    add_affinities(&needs, &group->affinities);
    VEC_EACH (task, &group->tasks) {
        add_constraints(&needs, &task->constraints, false);
        add_affinities(&needs, &task->affinities);
        add_need(&needs, (Need){NEED_DRIVER, xasprintf("driver %s", task->driver), .name = task->driver});
    }
    add_volumes(&needs, group);
    add_networks(&needs, group);
    VersionNeed newest = group_version_need(job, group);
    if (newest.field)
        add_need(&needs, (Need){NEED_VERSION, xasprintf("an orch that knows %s", version_need_name(newest)),
                                .version = newest.version});
    else if (group_exposes_named_identities(group))
        add_need(&needs, (Need){NEED_VERSION, xstrdup("an orch that gives named identities"), .version = 2,
                                .is_for_starting = true});
    hash_free(&needs.labels);
    return needs;
}

Needs needs_of_constraints(const Constraints *constraints)
{
    Needs needs = {0};
    add_constraints(&needs, constraints, false);
    hash_free(&needs.labels);
    return needs;
}

void needs_free(Needs *needs)
{
    VEC_EACH (need, &needs->all) {
        free(need.label);
        comparison_free(need.comparison);
    }
    VEC_EACH (distinct, &needs->distincts) {
        free(distinct.target.text);
        free(distinct.label);
    }
    VEC_EACH (affinity, &needs->affinities)
        comparison_free(affinity);
    vec_free(&needs->all);
    vec_free(&needs->distincts);
    vec_free(&needs->affinities);
}

static void add_comparison_key(Buf *key, const Comparison *comparison)
{
    const int64_t numbers[] = {comparison->left.is_fact, comparison->right.is_fact, comparison->weight};
    buf_add(key, numbers, sizeof numbers);
    buf_add_terminated(key, comparison->left.text);
    buf_add_terminated(key, comparison->operand);
    buf_add_terminated(key, comparison->right.text);
}

/* It must hold all that need_is_met reads. */
void needs_add_key(Buf *key, const Needs *needs)
{
    const size_t counts[] = {needs->job->datacenters.count, needs->all.count, needs->affinities.count};
    buf_add(key, counts, sizeof counts);
    VEC_EACH (pattern, &needs->job->datacenters)
        buf_add_terminated(key, pattern);
    VEC_EACH_POINTER (need, &needs->all) {
        const int64_t numbers[] = {need->kind, need->version, need->is_for_starting};
        buf_add(key, numbers, sizeof numbers);
        buf_add_terminated(key, need->label);
        buf_add_terminated(key, need->name);
        add_comparison_key(key, &need->comparison);
        if (need->volume) {
            buf_add_terminated(key, needs->job->namespace_name);
            record_pack(key, need->volume);
        }
    }
    VEC_EACH_POINTER (affinity, &needs->affinities)
        add_comparison_key(key, affinity);
}

bool need_is_met(const Needs *needs, const Need *need, const Node *node)
{
    switch (need->kind) {
    case NEED_DATACENTER:
        VEC_EACH (pattern, &needs->job->datacenters)
            if (text_matches_glob(node->datacenter, pattern))
                return true;
        return false;
    case NEED_POOL:
        return text_equal(need->name, node->pool) || text_equal(need->name, EVERY_POOL);
    case NEED_CONSTRAINT:
    case NEED_PROPERTY:
        return comparison_holds(&need->comparison, node);
    case NEED_DRIVER: {
        const NodeDriver *driver = records_find(&node->drivers, need->name);
        return driver && driver->detected && driver->healthy;
    }
    case NEED_VOLUME:
        return node_volume_fault(node, need->volume, needs->job->namespace_name) == VOLUME_SUITS;
    case NEED_NETWORK_MODE:
        return strings_contain(&node->network_modes, need->name);
    case NEED_HOST_NETWORK:
        return node_address_on(node, need->name);
    case NEED_VERSION:
        return node_cluster_version(node) >= need->version;
    }
    return false;
}

const Need *needs_first_unmet(const Needs *needs, const Node *node, bool running)
{
    for (size_t at = 0; at < needs->all.count; at++) {
        const Need *need = &needs->all.items[at];
        bool is_for_starting = need->is_for_starting || need->kind == NEED_DRIVER || need->kind == NEED_NETWORK_MODE;
        if (!(running && is_for_starting) && !need_is_met(needs, need, node))
            return need;
    }
    return NULL;
}

int64_t needs_take_effort(const Needs *needs)
{
    int64_t effort = (int64_t)(needs->all.count + needs->affinities.count + needs->job->datacenters.count / 2);
    VEC_EACH_POINTER (need, &needs->all)
        effort += need->comparison.matcher ? matcher_take_effort(need->comparison.matcher) : 0;
    VEC_EACH (affinity, &needs->affinities)
        effort += matcher_take_effort(affinity.matcher);
    return effort;
}

double needs_affinity(const Needs *needs, const Node *node)
{
    int64_t matched = 0, total = 0;
    VEC_EACH (affinity, &needs->affinities) {
        total += llabs(affinity.weight);
        matched += comparison_holds(&affinity, node) ? affinity.weight : 0;
    }
    return total ? (double)matched / (double)total : 0;
}
