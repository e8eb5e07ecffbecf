/* Bounds the memory of the bodies that a listener holds, from their first byte until their answer has gone. */
#pragma once

#include "base/data/tally.h"

/* It starts zeroed. */
typedef struct {
    size_t bytes;
    Tally by_address;
    bool has_large_body;
} BodyBudget;

/* One request's part of it. */
typedef struct {
    const char *address; /* borrowed */
    size_t bytes;
    bool is_large;
} BodyBudgetShare;

/* Whether the body may grow by `size`. If not, release the share. */
bool body_budget_claim(BodyBudget *body_budget, BodyBudgetShare *share, size_t size);
/* The body is gone. It may be called again. */
void body_budget_release(BodyBudget *body_budget, BodyBudgetShare *share);
