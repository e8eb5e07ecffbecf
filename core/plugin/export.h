/* Turns the core's value tree into the SDK's, whose layout is fixed. */
#pragma once

#include "base/value.h"
#include "orch/value.h"

/* A copy in one allocation, which the caller frees with free(). NULL gives an ORCH_NULL. */
OrchValue *value_export(const Value *value);
/* The reverse. */
Value *value_import(const OrchValue *value);
