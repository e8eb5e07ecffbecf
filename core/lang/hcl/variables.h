/* The `variable`, `variables` and `locals` blocks of a file, and the values given for them from outside. */
#pragma once

#include "base/data/string_map.h"
#include "lang/hcl/body.h"

/* Later ones win: the environment, then each file, then the flags. */
typedef struct {
    const StringMap *environment;  /* by the variable's name; names that the file lacks are passed over */
    const HclSource *const *files; /* HCL or JSON */
    size_t file_count;
    const StringMap *flags;
    bool lenient; /* a file or flag for an unknown variable is only a warning */
} HclInputs;

/* The scope with `var` and `local`. The body's other items are the caller's. */
const HclScope *hcl_variables(Hcl *hcl, const HclExpr *body, const HclInputs *inputs);
/* Whether that scope has such a variable, with a value from the environment that nothing replaced. */
bool hcl_variable_is_from_environment(const HclScope *scope, const char *variable);
