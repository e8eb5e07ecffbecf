/* A job's wishes about nodes, and the operators that compare a node's facts with them. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    char *left, *right, *operand;
} Constraint;
typedef VEC(Constraint *) Constraints;

typedef struct {
    Record record;
    char *left, *right, *operand;
    int64_t weight;
} Affinity;
typedef VEC(Affinity *) Affinities;

typedef struct {
    Record record;
    char *value;
    int64_t percent;
} SpreadTarget;

typedef struct {
    Record record;
    char *attribute;
    int64_t weight;
    VEC(SpreadTarget *) targets;
} Spread;
typedef VEC(Spread *) Spreads;

extern const Type constraint_type, affinity_type, spread_type;

#define OPERAND_DISTINCT_HOSTS "distinct_hosts"
#define OPERAND_DISTINCT_PROPERTY "distinct_property"

/* Checks that the operand exists, and that a literal right side suits it (a regular expression, a version
 * range, a number). */
MUST_USE Error *operand_validate(const char *operand, const char *right);

/* An operand, ready for many comparisons. */
typedef struct Matcher Matcher;

Matcher *matcher_new(const char *operand);
/* NULL stands for a fact that the node does not have. The distinct_ operands match anything. */
bool matcher_test(Matcher *matcher, const char *left, const char *right);
/* What the tests since the last call have cost, where a plain comparison of short texts is 0. */
int64_t matcher_take_effort(Matcher *matcher);
void matcher_free(Matcher *matcher);
