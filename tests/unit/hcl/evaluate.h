/* Evaluates the text of an expression. */
#pragma once

#include "lang/hcl/eval.h"

/* The value as JSON, or the errors. The caller frees it. */
static inline char *evaluate(const char *text)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclExpr *expression = hcl_parse_expression(hcl, hcl_add_source(hcl, "x", text, strlen(text)));
    const HclValue *value = expression ? hcl_eval(hcl, expression, NULL) : NULL;
    AUTO_BUF Buf json = {0};
    if (value)
        hcl_add_json(hcl, &json, value);
    AUTO_ERROR Error *error = hcl_failure(hcl);
    return xstrdup(error ? error->message : buf_text(&json));
}
