/* Says why batch work waits, where the cause is not one node's room. Each returns whether it has given the verdict. */
#pragma once

#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"

/* For a group that is withheld. */
bool explain_batch_hold(const EvalPass *pass, const GroupPass *group, GroupExplanation *out);
/* For one that has requests. */
bool explain_batch_wait(EvalPass *pass, GroupPass *group, GroupExplanation *out);
