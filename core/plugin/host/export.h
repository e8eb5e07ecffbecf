/* Turns the core's value tree into the SDK's, whose layout is fixed. The core keeps a tree of its own because the
 * SDK's maps are linked lists, in which reading every key of a large map takes quadratic time. */
#pragma once

#include "base/data/value.h"
#include "orch/value.h"

/* A copy in one allocation, which the caller frees with free(). NULL gives an ORCH_NULL. */
OrchValue *value_export(const Value *value);
/* The reverse. */
Value *value_import(const OrchValue *value);
