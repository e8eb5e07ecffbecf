/* Whether a quota allows one more allocation, given what the allocation that it replaces is charged. */
#pragma once

#include "scheduler/eval_pass.h"

typedef enum {
    ADMIT_REFUSED,
    ADMIT_AT_ONCE,
    ADMIT_AFTER_PREVIOUS, /* there is room only once the previous allocation has ended */
} Admission;

/* The allocation whose charge can go to its replacement, or NULL. `request` may be NULL. */
const Alloc *admit_lender(const EvalPass *pass, const PlacementRequest *request);
/* With no lender, the request yields to quota that is reserved for other work. */
Admission admit(EvalPass *pass, GroupPass *group, const Alloc *lender, OrchVerdict *verdict);
/* Counts a placement that was admitted so, and marks it if it has to wait. */
void admit_charge(EvalPass *pass, Alloc *placed, const Alloc *lender, Admission admission);
/* Counts an allocation's charge as gone (-1), or as there again (1). */
void admit_count(const EvalPass *pass, Accounts *accounts, const Alloc *alloc, int64_t sign);
/* Counts an allocation as lost, and so the successor that awaits its quota in full. */
void admit_count_loss(EvalPass *pass, const Alloc *alloc);
