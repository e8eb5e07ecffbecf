/* Evaluates expressions. */
#pragma once

#include "lang/hcl/syntax.h"

/* A name and its value, before the names of an outer scope. NULL is the empty scope. */
typedef struct HclScope HclScope;
struct HclScope {
    const HclScope *outer;
    const char *name;
    const HclValue *value; /* NULL if it could not be found, which is reported already */
    /* If set, it is asked in place of `value`: for the member that `key` names, or with NULL for the whole. */
    const HclValue *(*look_up)(Hcl *hcl, const HclScope *scope, const HclExpr *key);
};

/* A reference to a name that is in no scope becomes its own text, `${attr.cpu.arch}`, for a node to fill in. */
const HclValue *hcl_eval(Hcl *hcl, const HclExpr *expression, const HclScope *scope);
/* Refuses references and function calls. */
const HclValue *hcl_eval_constant(Hcl *hcl, const HclExpr *expression);
/* Reports nothing, unless a limit is passed. */
const HclValue *hcl_eval_quietly(Hcl *hcl, const HclExpr *expression, const HclScope *scope);

/* collection[key] */
const HclValue *hcl_index(Hcl *hcl, const HclValue *collection, const HclValue *key, HclSpan span);
