/* The syntax tree, and the parsers that make it. */
#pragma once

#include <strings.h>

#include "lang/hcl/value.h"

typedef enum {
    EXPR_INVALID, /* a syntax error, already reported */
    EXPR_LITERAL,
    EXPR_JSON_STRING, /* `value`; a template, unless only constants are allowed */
    EXPR_TUPLE,
    EXPR_OBJECT,
    EXPR_BODY,     /* what is between the braces of a block in the native syntax, or a whole file */
    EXPR_TEMPLATE, /* `list`: parts to join as text */
    EXPR_REFERENCE,
    EXPR_CALL,
    EXPR_WRAPPED,     /* operands[0], in ( ) or alone in "${ }" */
    EXPR_NEGATE,      /* operands[0] */
    EXPR_NOT,         /* operands[0] */
    EXPR_BINARY,      /* operands[0], `operation`, operands[1] */
    EXPR_CONDITIONAL, /* operands[0] ? operands[1] : operands[2] */
    EXPR_INDEX,       /* operands[0][operands[1]] */
    EXPR_SPLAT,       /* operands[1] for each item of operands[0] */
    EXPR_SPLAT_ITEM,
    EXPR_FOR,
} HclExprKind;

typedef struct HclExpr HclExpr;

typedef struct {
    const HclExpr **items;
    size_t count;
} HclExprs;

/* An attribute or block of a body, or a member of an object. */
typedef struct {
    const char *name;     /* NULL if an object's key is computed */
    const HclExpr *key;   /* in an object: the key, as an expression */
    HclSpan span;         /* of the name */
    HclExprs labels;      /* of a block: string literals */
    const HclExpr *value; /* of a block: an EXPR_BODY */
} HclItem;

typedef struct {
    const char *key_name, *value_name;                   /* the first may be NULL */
    const HclExpr *collection, *key, *value, *condition; /* `key` only when an object is made */
    bool grouped, joined; /* `...` after the value; a template's loop, whose results are joined */
} HclLoop;

struct HclExpr {
    HclExprKind kind;
    HclSpan span;
    char operation[3];
    union {
        const HclValue *value;
        HclExprs list;
        const HclExpr *operands[3];
        const HclLoop *loop;
        struct {
            const HclItem *items;
            size_t count;
        } body; /* of an object too */
        struct {
            const char *name;
            HclExprs keys;    /* the constant steps after the name, as literals */
            const char *text; /* its source with ${ } around it, for a name that the node fills in */
        } reference;
        struct {
            const char *name;
            HclExprs arguments;
            bool spread;
        } call;
    };
};

/* These pass on a NULL source. After an error the first returns as much of the body as it could read. */
const HclExpr *hcl_parse_body(Hcl *hcl, const HclSource *source);
const HclExpr *hcl_parse_expression(Hcl *hcl, const HclSource *source);
/* Objects, tuples and literals, with repeated keys kept. With `templates`, strings are EXPR_JSON_STRING. */
const HclExpr *hcl_parse_json(Hcl *hcl, const HclSource *source, bool templates);
/* The older, looser HCL of agent configurations, quotas and namespaces: no expressions, and a block is the same
 * as an attribute that holds an object. The result is what the same file in JSON would give. Takes JSON too. */
const HclExpr *hcl_parse_settings(Hcl *hcl, const HclSource *source);

bool hcl_source_is_json(const HclSource *source);
/* Parses what an EXPR_JSON_STRING holds, as a template or else as an expression. */
const HclExpr *hcl_parse_json_string(Hcl *hcl, const HclExpr *string, bool as_template);

HclExpr *hcl_expr_new(Hcl *hcl, HclExprKind kind, HclSpan span);
HclExpr *hcl_literal_new(Hcl *hcl, const HclValue *value, HclSpan span);
/* The word, if the expression is one bare word. */
const char *hcl_keyword(const HclExpr *expression);
/* A key of JSON matches in any letter case. The name may be NULL. */
static inline bool hcl_item_is(const HclItem *item, const char *name)
{
    if (!name || !item->name || (*item->name | 0x20) != (*name | 0x20))
        return false;
    return (item->key ? strcasecmp(item->name, name) : strcmp(item->name, name)) == 0;
}

/* The first item of a body or object with this name, or NULL. */
const HclItem *hcl_find_item(const HclExpr *body, const char *name);
bool hcl_is_identifier(const char *text);

static inline bool hcl_item_is_block(const HclItem *item)
{
    return item->value->kind == EXPR_BODY;
}
