/* Sums up the obstacles on every node, and what the quota policies say, into one answer for each group. */
#include "scheduler/explain.h"

#include <inttypes.h>

#include "model/cluster/reschedule.h"
#include "scheduler/admit.h"
#include "scheduler/explain_batch.h"
#include "scheduler/explain_health.h"
#include "scheduler/obstacles.h"
#include "scheduler/volume_sites.h"

static const char *const verdict_names[] = {"placed", "ready",       "delayed",    "failed",    "paused",   "no-nodes",
                                            "never",  "unavailable", "full",       "quota",     "withheld", "after",
                                            "capped", "starting",    "restarting", "unhealthy", NULL};

/* clang-format off */
const Type reason_type = TYPE(Reason,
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
    FIELD(Explanation, position, INT, 0, "Position"),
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
    const State *present;
    GroupExplanation *out; /* NULL between groups */
    Hash reasons;          /* by their text */
    Hash previous_on;      /* by node: an allocation that is to be replaced */
    size_t next;           /* of the nodes to consider */
    int64_t nodes, open;   /* those considered, and those that would take it now */
    Nearest nearest;
} Inquiry;

struct Explainer {
    Explanation *explanation;
    Inquiry inquiry;
    HealthSurvey *health;
};

static void add_reason(Inquiry *inquiry, const char *text, int64_t nodes)
{
    Reason *reason = hash_get_text(&inquiry->reasons, text);
    if (!reason) {
        reason = records_add_new(&inquiry->out->reasons, &reason_type);
        reason->text = xstrdup(text);
        hash_put_text(&inquiry->reasons, text, reason);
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
    CLEANUP(obstacles_free) Obstacles obstacles = obstacles_on(inquiry->pass, inquiry->group, node, previous, false);
    inquiry->pass->plan_context->effort += NODE_EFFORT * (int64_t)MAX(obstacles.count, 1) +
                                           needs_take_effort(&placement_class->needs) +
                                           2 * demand_effort(&placement_class->demand, node->node, &node->usage);
    if (!obstacles.count ||
        (plan_context_has_room(inquiry->pass->plan_context, inquiry->group->placement_class, node) &&
         !pass_waiting_volume_objection(inquiry->pass, inquiry->group, node, &(int64_t){0}).fault &&
         !spread_counts_objection(pass_spread_counts(inquiry->pass, inquiry->group), node))) {
        inquiry->open++;
        return;
    }
    Nearest this = {node, previous, LASTS_UNTIL_ROOM, 0};
    VEC_EACH (obstacle, &obstacles) {
        add_reason(inquiry, obstacle.kind, 1);
        this.lasting = MAX(this.lasting, obstacle.lasting);
        this.miss += obstacle.miss;
    }
    const Nearest *best = &inquiry->nearest;
    if (!best->node || this.lasting < best->lasting || (this.lasting == best->lasting && this.miss < best->miss))
        inquiry->nearest = this;
}

/* Returns false if the effort ran out first. */
static bool consider_nodes(Inquiry *inquiry, int64_t last_effort)
{
    const GroupPass *group = inquiry->group;
    PlanContext *plan_context = inquiry->pass->plan_context;
    bool by_request = job_is_per_node(inquiry->pass->job) && group->requests.count && !inquiry->only;
    size_t count = by_request ? group->requests.count : plan_context->state->node_slots.count;
    if (!inquiry->only && !node_filter_refresh_some(group->placement_class->filter, plan_context->state,
                                                    &plan_context->effort, last_effort))
        return false;
    for (; inquiry->next < count; inquiry->next++) {
        if (plan_context->effort++ >= last_effort)
            return false;
        if (by_request) {
            const PlacementRequest *request = &group->requests.items[inquiry->next];
            consider_node(inquiry, request->node, request->previous);
        } else {
            const NodeEntry *node = plan_context->state->node_slots.items[inquiry->next];
            consider_node(inquiry, node, node ? hash_get(&inquiry->previous_on, &node->id, sizeof(Id)) : NULL);
        }
    }
    return true;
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

static void name_quota_holders(Buf *text, const Inquiry *inquiry, const Account *account, const char *resource)
{
    PlanContext *plan_context = inquiry->pass->plan_context;
    AUTO_VEC VEC(Holder) users = {0};
    plan_context->effort += (int64_t)inquiry->present->job_entries.count;
    TREE_EACH (JobEntry, entry, &inquiry->present->job_entries) {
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
    CLEANUP(accounts_free)
    Accounts empty = {plan_context->state, plan_context->scheduler->policies, .empty = true,
                      .now_ns = plan_context->now_ns};
    account_admit(&empty, accounts_get(&empty, account->name), group->placement_class, 1, &when_empty);
    if (!when_empty.allowed)
        verdict = when_empty;

    bool lacks_plugin = text_equal(verdict.resource, RESOURCE_POLICY);
    bool is_unbounded = text_equal(verdict.resource, RESOURCE_UNBOUNDED_MEMORY);
    AUTO_BUF Buf text = {0};
    buf_add_text(&text, verdict.reason);
    if (when_empty.allowed)
        name_quota_holders(&text, inquiry, account, verdict.resource);
    add_reason(inquiry, buf_text(&text), inquiry->nodes);
    if (verdict.ask_again_unix_ns > 0)
        vec_push(&inquiry->out->advice, xasprintf("Wait: the quota policy will be asked again at %s.",
                                                  time_format(verdict.ask_again_unix_ns).text));
    else if (lacks_plugin)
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
    bool may_pass = when_empty.allowed || lacks_plugin || verdict.ask_again_unix_ns > 0;
    return may_pass || !account->quota ? VERDICT_QUOTA : VERDICT_NEVER;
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
    vec_sort(&out->reasons, compare_reasons);
    if (!inquiry->open && inquiry->nearest.node)
        describe_nearest(inquiry);
    Verdict by_quota = consider_quota(inquiry);
    bool over_quota = by_quota != VERDICT_READY, one = inquiry->only;
    bool could_fit = inquiry->open || (inquiry->nearest.node && inquiry->nearest.lasting != LASTS_FOR_GOOD);
    if (!one && could_fit && by_quota != VERDICT_NEVER && explain_batch_wait(inquiry->pass, inquiry->group, out))
        return;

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

static void judge_settled(const EvalPass *pass, const GroupPass *group, int64_t given_up, GroupExplanation *out)
{
    if (group->withheld && explain_batch_hold(pass, group, out))
        return;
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
    vec_push(&out->advice, xasprintf("`orch job eval -force-reschedule %s` tries again now.", pass->job->id));
}

static char *summarize(const EvalPass *pass, const Explanation *explanation, int64_t troubled)
{
    if (pass->job->stop)
        return xstrdup("The job is stopped.");
    if (pass->cancelled)
        return xstrdup("The job is being stopped, with its parent's other children.");
    if (job_is_parent(pass->job))
        return xasprintf("The job runs nothing itself. Of its children, %" PRId64 " have yet to start, and %" PRId64
                         " have failed; ask about one of them.",
                         pass->entry->children[JOB_PENDING], pass->entry->failed_children);
    int64_t waiting = 0;
    VEC_EACH (group, &explanation->groups)
        waiting += group->waiting;
    int64_t held = 0;
    VEC_EACH (group, &pass->groups)
        held += job_is_batch(pass->job) ? group.withheld : 0;
    if (troubled && !waiting)
        return xasprintf("%" PRId64 " %s not running well.", troubled,
                         troubled == 1 ? "allocation is" : "allocations are");
    if (held && !waiting)
        return xasprintf("%" PRId64 " %s for other work to end.", held,
                         held == 1 ? "allocation waits" : "allocations wait");
    if (waiting && explanation->position > 1)
        return xasprintf("%" PRId64 " %s to be placed, with %" PRId64 " ahead in the queue.", waiting,
                         waiting == 1 ? "allocation waits" : "allocations wait", explanation->position - 1);
    return waiting ? xasprintf("%" PRId64 " %s to be placed.", waiting,
                               waiting == 1 ? "allocation waits" : "allocations wait")
                   : xstrdup("Nothing waits to be placed.");
}

Explainer *explainer_new(EvalPass *pass, const NodeEntry *only, const State *present)
{
    Explainer made = {record_new(&explanation_type), .inquiry = {.pass = pass, .only = only, .present = present}};
    return xmemdup(&made, sizeof made);
}

void explainer_set_position(Explainer *explainer, int64_t position)
{
    explainer->explanation->position = position;
}

static void end_inquiry(Inquiry *inquiry)
{
    hash_free(&inquiry->reasons);
    hash_free(&inquiry->previous_on);
    *inquiry = (Inquiry){.pass = inquiry->pass, .only = inquiry->only, .present = inquiry->present};
}

void explainer_free(Explainer *explainer)
{
    if (!explainer)
        return;
    end_inquiry(&explainer->inquiry);
    record_unref(explainer->explanation);
    health_survey_free(explainer->health);
    free(explainer);
}

static void begin_inquiry(Inquiry *inquiry, Explanation *explanation)
{
    EvalPass *pass = inquiry->pass;
    GroupPass *group = inquiry->group = &pass->groups.items[explanation->groups.count];
    GroupExplanation *out = inquiry->out = records_add_new(&explanation->groups, &group_explanation_type);
    out->name = group->job == pass->job
                    ? xstrdup(group->group->name)
                    : xasprintf("%s, as of version %" PRId64, group->group->name, group->job->version);
    out->waiting = group->waiting;
    pass->plan_context->effort += NODE_EFFORT + (int64_t)group->requests.count;
    VEC_EACH (request, &group->requests) {
        out->waiting += !request.node || request.replaces_live ||
                        !spread_counts_objection(pass_spread_counts(pass, group), request.node);
        if (request.previous && alloc_holds_room(request.previous))
            hash_put(&inquiry->previous_on, &request.previous->node_id, sizeof(Id), (void *)request.previous);
    }
}

const Explanation *explain_some(Explainer *explainer)
{
    Inquiry *inquiry = &explainer->inquiry;
    Explanation *explanation = explainer->explanation;
    EvalPass *pass = inquiry->pass;
    int64_t last_effort = plan_context_slice_end(pass->plan_context);
    if (!pass->reconciled && !pass_reconcile(pass))
        return NULL;
    explainer->health = explainer->health ?: health_survey_new(pass);
    if (!health_survey_continue(explainer->health, last_effort))
        return NULL;
    while (inquiry->out || explanation->groups.count < pass->groups.count) {
        if (pass->plan_context->effort >= last_effort)
            return NULL;
        if (!inquiry->out)
            begin_inquiry(inquiry, explanation);
        if (inquiry->out->waiting || inquiry->only) {
            pass_class(pass, inquiry->group);
            if (!consider_nodes(inquiry, last_effort))
                return NULL;
            judge_waiting(inquiry);
        } else {
            judge_settled(pass, inquiry->group, health_survey_given_up(explainer->health, inquiry->group),
                          inquiry->out);
        }
        if (!inquiry->only)
            health_survey_explain(explainer->health, inquiry->group, inquiry->out);
        end_inquiry(inquiry);
    }
    explanation->summary = summarize(pass, explanation, health_survey_troubled(explainer->health));
    return explanation;
}
