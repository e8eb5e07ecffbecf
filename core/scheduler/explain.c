/* Sums up the obstacles on every node, and what the quota policies say, into one answer for each group. */
#include "scheduler/explain.h"

#include <inttypes.h>

#include "model/cluster/reschedule.h"
#include "scheduler/admit.h"
#include "scheduler/obstacles.h"

static const char *const verdict_names[] = {"placed", "ready",       "delayed", "failed", "paused",   "no-nodes",
                                            "never",  "unavailable", "full",    "quota",  "withheld", NULL};

/* clang-format off */
static const Type reason_type = TYPE(Reason,
    FIELD(Reason, text, STRING, 0, "Text"),
    FIELD(Reason, nodes, INT, 0, "Nodes"));

static const Type group_explanation_type = TYPE(GroupExplanation,
    FIELD(GroupExplanation, name, STRING, 0, "Name"),
    FIELD(GroupExplanation, waiting, INT, 0, "Waiting"),
    FIELD(GroupExplanation, verdict, ENUM, 0, "Verdict", .names = verdict_names),
    FIELD(GroupExplanation, summary, STRING, 0, "Summary"),
    FIELD(GroupExplanation, reasons, LIST, 0, "Reasons", .type = &reason_type),
    FIELD(GroupExplanation, nearest, STRING, 0, "Nearest"),
    FIELD(GroupExplanation, advice, STRINGS, 0, "Advice"));

static const Type explanation_type = TYPE(Explanation,
    FIELD(Explanation, summary, STRING, 0, "Summary"),
    FIELD(Explanation, groups, LIST, 0, "Groups", .type = &group_explanation_type));
/* clang-format on */

enum {
    QUOTA_HOLDERS_NAMED = 3,
    NODE_EFFORT = 20 /* of putting its obstacles into words */
};

typedef struct {
    const NodeEntry *node;
    const Alloc *previous;
    Lasting lasting;
    double miss;
} Nearest;

typedef struct {
    EvalPass *pass;
    GroupPass *group;
    const NodeEntry *only;
    GroupExplanation *out;
    int64_t nodes, open; /* those considered, and those that would take it now */
    Nearest nearest;
} Inquiry;

static void add_reason(GroupExplanation *out, const char *text, int64_t nodes)
{
    Reason *reason = records_find(&out->reasons, text);
    if (!reason) {
        reason = records_add_new(&out->reasons, &reason_type);
        reason->text = xstrdup(text);
    }
    reason->nodes += nodes;
}

static int compare_reasons(const void *a, const void *b)
{
    const Reason *left = *(Reason *const *)a, *right = *(Reason *const *)b;
    return left->nodes != right->nodes ? COMPARE(right->nodes, left->nodes) : strcmp(left->text, right->text);
}

static void consider_node(Inquiry *inquiry, const NodeEntry *node, const Alloc *previous)
{
    if (!node || !node->node || (inquiry->only && node != inquiry->only))
        return;
    inquiry->nodes++;
    const PlacementClass *placement_class = inquiry->group->placement_class;
    inquiry->pass->plan_context->effort += NODE_EFFORT + (int64_t)placement_class->needs.all.count +
                                           2 * demand_effort(&placement_class->demand, node->node, &node->usage);
    CLEANUP(obstacles_free) Obstacles obstacles = obstacles_on(inquiry->pass, inquiry->group, node, previous, false);
    if (!obstacles.count ||
        (plan_context_has_room(inquiry->pass->plan_context, inquiry->group->placement_class, node) &&
         !spread_counts_objection(pass_spread_counts(inquiry->pass, inquiry->group), node))) {
        inquiry->open++;
        return;
    }
    Nearest this = {node, previous, LASTS_UNTIL_ROOM, 0};
    VEC_EACH (obstacle, &obstacles) {
        add_reason(inquiry->out, obstacle.kind, 1);
        this.lasting = MAX(this.lasting, obstacle.lasting);
        this.miss += obstacle.miss;
    }
    const Nearest *best = &inquiry->nearest;
    if (!best->node || this.lasting < best->lasting || (this.lasting == best->lasting && this.miss < best->miss))
        inquiry->nearest = this;
}

static void consider_nodes(Inquiry *inquiry)
{
    const GroupPass *group = inquiry->group;
    const State *state = inquiry->pass->plan_context->state;
    if (job_is_per_node(inquiry->pass->job) && group->requests.count && !inquiry->only) {
        VEC_EACH (request, &group->requests)
            consider_node(inquiry, request.node, request.previous);
    } else {
        AUTO_HASH Hash previous_on = {0};
        VEC_EACH (request, &group->requests)
            if (request.previous && alloc_holds_room(request.previous))
                hash_put(&previous_on, &request.previous->node_id, sizeof(Id), (void *)request.previous);
        inquiry->pass->plan_context->effort += (int64_t)state->node_slots.count;
        VEC_EACH (node, &state->node_slots)
            consider_node(inquiry, node, node ? hash_get(&previous_on, &node->id, sizeof(Id)) : NULL);
    }
    vec_sort(&inquiry->out->reasons, compare_reasons);
}

static void describe_nearest(Inquiry *inquiry)
{
    const Nearest *nearest = &inquiry->nearest;
    CLEANUP(obstacles_free)
    Obstacles obstacles = obstacles_on(inquiry->pass, inquiry->group, nearest->node, nearest->previous, true);
    Buf text = {0};
    buf_printf(&text, "%s (%.8s): ", nearest->node->node->name, ID_TEXT(nearest->node->id));
    for (size_t at = 0; at < obstacles.count; at++) {
        buf_printf(&text, "%s%s", at ? "; " : "", obstacles.items[at].detail);
        strings_add(&inquiry->out->advice, obstacles.items[at].advice);
    }
    inquiry->out->nearest = buf_take(&text);
}

static int64_t amount_of(const QuotaUse *use, const char *resource)
{
    const struct {
        const char *name;
        int64_t amount;
    } amounts[] = {{ORCH_CPU_MHZ, use->cpu_mhz},
                   {ORCH_CORES, use->cores},
                   {ORCH_MEMORY_MB, use->memory_mb},
                   {ORCH_MEMORY_MAX_MB, use->memory_max_mb}};
    for (size_t at = 0; at < COUNT_OF(amounts); at++)
        if (text_equal(amounts[at].name, resource))
            return amounts[at].amount;
    const char *device = text_after(resource, ORCH_DEVICE_PREFIX);
    return device ? quota_use_of_device(use, device) : use->allocations;
}

typedef struct {
    const JobEntry *job;
    int64_t amount;
} Holder;

static int compare_holders(const void *a, const void *b)
{
    const Holder *left = a, *right = b;
    return left->amount != right->amount ? COMPARE(right->amount, left->amount) : strcmp(left->job->id, right->job->id);
}

static void name_quota_holders(Buf *text, PlanContext *plan_context, const Account *account, const char *resource)
{
    AUTO_VEC VEC(Holder) users = {0};
    plan_context->effort += (int64_t)plan_context->state->job_entries.count;
    TREE_EACH (JobEntry, entry, &plan_context->state->job_entries) {
        if (!entry->use.allocations ||
            !accounts_are_joint(accounts_get(&plan_context->accounts, entry->namespace_name), account))
            continue;
        int64_t amount = amount_of(&entry->use, resource);
        if (amount && scheduler_discloses(plan_context->scheduler, entry->namespace_name))
            vec_push(&users, (Holder){entry, amount});
    }
    vec_sort(&users, compare_holders);
    for (size_t at = 0; at < users.count && at < QUOTA_HOLDERS_NAMED; at++) {
        const JobEntry *job = users.items[at].job;
        buf_printf(text, "%s \"%s\"", at ? "," : "; it is held by job", job->id);
        if (!text_equal(job->namespace_name, account->name))
            buf_printf(text, " of namespace \"%s\"", job->namespace_name);
        buf_printf(text, " (%" PRId64 ")", users.items[at].amount);
    }
    if (users.count > QUOTA_HOLDERS_NAMED)
        buf_printf(text, " and %zu more", users.count - QUOTA_HOLDERS_NAMED);
}

/* VERDICT_READY if no policy refuses, VERDICT_NEVER if one would with nothing running, and else VERDICT_QUOTA. */
static Verdict consider_quota(Inquiry *inquiry)
{
    EvalPass *pass = inquiry->pass;
    PlanContext *plan_context = pass->plan_context;
    GroupPass *group = inquiry->group;
    Account *account = accounts_get(&plan_context->accounts, pass->job->namespace_name);
    OrchVerdict verdict, when_empty;
    if (admit(pass, group, admit_lender(pass, group->requests.count ? group->requests.items : NULL), &verdict) !=
        ADMIT_REFUSED)
        return VERDICT_READY;
    CLEANUP(accounts_free) Accounts empty = {plan_context->state, plan_context->scheduler->policies, .empty = true};
    account_admit(&empty, accounts_get(&empty, account->name), group->placement_class, 1, &when_empty);
    if (!when_empty.allowed)
        verdict = when_empty;

    bool lacks_plugin = text_equal(verdict.resource, RESOURCE_POLICY);
    bool is_unbounded = text_equal(verdict.resource, RESOURCE_UNBOUNDED_MEMORY);
    AUTO_BUF Buf text = {0};
    buf_add_text(&text, verdict.reason);
    if (when_empty.allowed)
        name_quota_holders(&text, plan_context, account, verdict.resource);
    add_reason(inquiry->out, buf_text(&text), inquiry->nodes);
    if (lacks_plugin)
        strings_add(&inquiry->out->advice,
                    "Get that plugin running on the servers; `orch plugin list` says what it lacks.");
    else if (is_unbounded)
        strings_add(&inquiry->out->advice, "Give the task a limit on its memory in MB, or none.");
    else if (account->quota && !when_empty.allowed)
        vec_push(&inquiry->out->advice,
                 xasprintf("Ask for less, or raise quota \"%s\" with `orch quota apply`.", account->quota->name));
    else if (account->quota)
        vec_push(&inquiry->out->advice,
                 xasprintf("Stop other work under quota \"%s\", or raise it with `orch quota apply`.",
                           account->quota->name));
    return when_empty.allowed || lacks_plugin || !account->quota ? VERDICT_QUOTA : VERDICT_NEVER;
}

static void conclude(GroupExplanation *out, Verdict verdict, char *summary)
{
    out->verdict = (uint8_t)verdict;
    out->summary = summary;
}

static void judge_waiting(Inquiry *inquiry)
{
    GroupExplanation *out = inquiry->out;
    const PlanContext *plan_context = inquiry->pass->plan_context;
    pass_class(inquiry->pass, inquiry->group);
    consider_nodes(inquiry);
    if (!inquiry->open && inquiry->nearest.node)
        describe_nearest(inquiry);
    Verdict by_quota = consider_quota(inquiry);
    bool over_quota = by_quota != VERDICT_READY, one = inquiry->only;

    if (!inquiry->nodes) {
        conclude(out, VERDICT_NO_NODES, xstrdup("No node has joined yet."));
        strings_add(&out->advice, "Start a client; the job starts as soon as one that suits it joins.");
    } else if (!inquiry->open && inquiry->nearest.lasting == LASTS_FOR_GOOD) {
        conclude(out, VERDICT_NEVER,
                 xstrdup(one ? "This node could never fit this, even when empty."
                             : "No node could ever fit this, even when empty."));
    } else if (by_quota == VERDICT_NEVER) {
        conclude(out, VERDICT_NEVER, xstrdup("Its quota could never fit this, even with nothing else running."));
    } else if (!inquiry->open && inquiry->nearest.lasting == LASTS_UNTIL_AVAILABLE) {
        conclude(out, VERDICT_UNAVAILABLE,
                 xstrdup(one ? "This node is down or ineligible."
                             : "The only nodes that could fit this are down or ineligible."));
    } else if (!inquiry->open) {
        conclude(out, VERDICT_FULL,
                 xasprintf("%s full for now%s.", one ? "This node is" : "The nodes that suit it are",
                           over_quota ? ", and so is its quota" : ""));
    } else if (over_quota) {
        conclude(out, VERDICT_QUOTA, xstrdup("There is room, but its quota does not allow it."));
    } else if (state_cluster(plan_context->state)->scheduler->paused) {
        conclude(out, VERDICT_PAUSED, xstrdup("There is room, but scheduling is paused."));
        strings_add(&out->advice, "Run `orch operator scheduler set-config -pause-eval-broker=false`.");
    } else {
        conclude(out, VERDICT_READY,
                 xstrdup(one ? "This node has room for one." : "There is room, and it is about to be placed."));
    }
}

static int64_t count_given_up(const EvalPass *pass, const GroupPass *group)
{
    int64_t count = 0;
    VEC_EACH (alloc, &pass->entry->allocs)
        count += alloc->status == CLIENT_FAILED && alloc_fills_slot(alloc, pass->row) &&
                 job_find_group(pass->job, alloc) == group->position && alloc->number < group->group->count &&
                 alloc_retry_time(alloc, pass->row) == NEVER;
    return count;
}

static void judge_settled(const EvalPass *pass, const GroupPass *group, GroupExplanation *out)
{
    int64_t given_up = count_given_up(pass, group);
    pass->plan_context->effort += (int64_t)pass->entry->allocs.count;
    if (group->withheld && group->next_retry_ns == NEVER && !given_up) {
        conclude(out, VERDICT_WITHHELD,
                 xasprintf("%" PRId64 " %s held back: %s.", group->withheld, group->withheld == 1 ? "is" : "are",
                           group->withheld_for));
        return;
    }
    if (group->next_retry_ns != NEVER) {
        int64_t left_ns = (group->next_retry_ns - pass->plan_context->now_ns + SECOND - 1) / SECOND * SECOND;
        conclude(out, VERDICT_DELAYED,
                 xasprintf("An allocation failed, and is rescheduled in %s.", duration_format(left_ns).text));
    } else if (given_up) {
        conclude(out, VERDICT_FAILED,
                 xasprintf(group->group->max_run_duration_ns
                               ? "%" PRId64 " failed, and ran past max_run_duration or used up the reschedule policy."
                               : "%" PRId64 " failed, and the reschedule policy allows no more attempts.",
                           given_up));
    } else {
        conclude(out, VERDICT_PLACED, xstrdup("Nothing waits."));
        return;
    }
    vec_push(
        &out->advice,
        xasprintf("`orch alloc status` shows why it failed, and `orch job eval -force-reschedule %s` tries again now.",
                  pass->job->id));
}

static char *summarize(const EvalPass *pass, const Explanation *explanation)
{
    if (pass->job->stop)
        return xstrdup("The job is stopped.");
    if (job_is_parent(pass->job))
        return xasprintf("The job runs nothing itself. Of its children, %" PRId64
                         " have yet to start; ask about one of them.",
                         pass->entry->children[JOB_PENDING]);
    int64_t waiting = 0;
    VEC_EACH (group, &explanation->groups)
        waiting += group->waiting;
    return waiting ? xasprintf("%" PRId64 " %s to be placed.", waiting,
                               waiting == 1 ? "allocation waits" : "allocations wait")
                   : xstrdup("Nothing waits to be placed.");
}

Explanation *explanation_new(void)
{
    return record_new(&explanation_type);
}

bool explain_some(Explanation *explanation, Scheduler *scheduler, const JobEntry *entry, const NodeEntry *only,
                  int64_t now_ns)
{
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, scheduler, now_ns);
    EvalPass *pass = pass_begin(&plan_context, entry, entry->row);
    int64_t last_effort = plan_context.effort + SLICE_EFFORT;
    for (size_t at = explanation->groups.count; at < pass->groups.count; at++) {
        if (plan_context.effort >= last_effort)
            return false;
        GroupPass *group = &pass->groups.items[at];
        GroupExplanation *out = records_add_new(&explanation->groups, &group_explanation_type);
        out->name = group->job == pass->job
                        ? xstrdup(group->group->name)
                        : xasprintf("%s, as of version %" PRId64, group->group->name, group->job->version);
        out->waiting = group->waiting;
        VEC_EACH (request, &group->requests)
            out->waiting += !request.node || request.replaces_live ||
                            !spread_counts_objection(pass_spread_counts(pass, group), request.node);
        if (out->waiting || only)
            judge_waiting(&(Inquiry){pass, group, only, .out = out});
        else
            judge_settled(pass, group, out);
    }
    explanation->summary = summarize(pass, explanation);
    return true;
}
