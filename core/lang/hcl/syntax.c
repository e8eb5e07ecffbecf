/* Makes and inspects nodes of the syntax tree. */
#include "lang/hcl/syntax.h"

HclExpr *hcl_expr_new(Hcl *hcl, HclExprKind kind, HclSpan span)
{
    hcl->at = span;
    HclExpr *expression = HCL_NEW(hcl, HclExpr);
    expression->kind = kind;
    expression->span = span;
    return expression;
}

HclExpr *hcl_literal_new(Hcl *hcl, const HclValue *value, HclSpan span)
{
    HclExpr *literal = hcl_expr_new(hcl, EXPR_LITERAL, span);
    literal->value = value;
    return literal;
}

const char *hcl_keyword(const HclExpr *expression)
{
    return expression->kind == EXPR_REFERENCE && !expression->reference.keys.count ? expression->reference.name : NULL;
}

const HclItem *hcl_find_item(const HclExpr *body, const char *name)
{
    for (size_t i = 0; i < body->body.count; i++)
        if (hcl_item_is(&body->body.items[i], name))
            return &body->body.items[i];
    return NULL;
}
