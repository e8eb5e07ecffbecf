/* The bookkeeping of one round. */
#include "scheduler/round.h"

#include "scheduler/look.h"
#include "scheduler/preempt.h"
#include "scheduler/ranking.h"

void scheduler_free(Scheduler *scheduler)
{
    shapes_free(&scheduler->shapes);
    vec_free(&scheduler->avoided);
}

void round_begin(Round *round, Scheduler *scheduler, int64_t now_ns)
{
    *round = (Round){
        .scheduler = scheduler,
        .state = scheduler->state,
        .now_ns = now_ns,
        .plan = record_new(&plan_type),
        .accounts = {.state = scheduler->state, .policies = scheduler->policies},
    };
    round->plan->read_index = scheduler->state->index;
    Shape *held = scheduler->hold.shape;
    if (held) {
        OrchVerdict verdict;
        round_admit(round, held, 1, &verdict);
        round->held_account = verdict.allowed ? NULL : accounts_get(&round->accounts, held->job->namespace_name);
    }
}

void round_end(Round *round)
{
    VEC_EACH (shape, &round->ranked)
        ranking_free(TAKE(shape->ranking));
    VEC_EACH (look, &round->looks)
        look_free(look);
    vec_free(&round->ranked);
    vec_free(&round->looks);
    hash_free(&round->touched);
    hash_free(&round->preempted);
    accounts_free(&round->accounts);
    draft_free(&round->draft);
    record_unref(round->plan);
    shapes_sweep(&round->scheduler->shapes);
}

static bool yields_to_hold(const Round *round, const Shape *shape)
{
    const Shape *held = round->scheduler->hold.shape;
    return held && shape != held && shape->job->priority <= held->job->priority;
}

bool round_bars(const Round *round, const Shape *shape, const NodeEntry *node)
{
    VEC_EACH (id, &round->scheduler->avoided)
        if (id_equal(id, node->id))
            return true;
    return yields_to_hold(round, shape) && id_equal(round->scheduler->hold.node_id, node->id);
}

void round_admit(Round *round, Shape *shape, int64_t wanted, OrchVerdict *verdict)
{
    const Account *account = accounts_get(&round->accounts, shape->job->namespace_name);
    account_admit(&round->accounts, account, shape, wanted, verdict);
    if (verdict->allowed && round->held_account && accounts_are_joint(account, round->held_account) &&
        yields_to_hold(round, shape)) {
        *verdict = (OrchVerdict){.size = sizeof *verdict, .resource = "hold"};
        snprintf(verdict->reason, sizeof verdict->reason,
                 "what is left of the quota is held for job \"%s\", which has waited long",
                 round->scheduler->hold.job->id);
    }
}

bool round_has_room(Round *round, const Shape *shape, const NodeEntry *node)
{
    bool fits = node->takes_work && shape_fits(shape, node, draft_usage(&round->draft, node));
    if ((!fits && !shape_preempts(shape, round->state)) || !shape_suits(shape, node) || round_bars(round, shape, node))
        return false;
    AUTO_VEC Allocs victims = fits ? (Allocs){0} : preempt_on(round, shape, node, NULL);
    return fits || victims.count;
}

void round_touch(Round *round, const Alloc *alloc)
{
    hash_put(&round->touched, &alloc->id, sizeof alloc->id, (void *)alloc);
}

bool round_has_touched(const Round *round, const Alloc *alloc)
{
    return hash_get(&round->touched, &alloc->id, sizeof alloc->id);
}

bool round_has_preempted(const Round *round, const JobEntry *job)
{
    return hash_get(&round->preempted, &job, sizeof(void *));
}
