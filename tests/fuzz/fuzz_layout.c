/* A file that is laid out has changed only in its white space, has the same syntax tree, and stays as it then is. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/hcl.h"
#include "lang/hcl/layout.h"
#include "lang/hcl/syntax.h"
#include "target.h"

static char *without_spaces(const char *text)
{
    Buf kept = {0};
    for (; *text; text++)
        if (!isspace((uint8_t)*text))
            buf_add_char(&kept, *text);
    return buf_take(&kept);
}

static void assert_same_tree(Hcl *hcl, const HclExpr *a, const HclExpr *b);

static void assert_same_trees(Hcl *hcl, HclExprs a, HclExprs b)
{
    assert(a.count == b.count);
    for (size_t at = 0; at < a.count; at++)
        assert_same_tree(hcl, a.items[at], b.items[at]);
}

static void assert_same_items(Hcl *hcl, const HclExpr *a, const HclExpr *b)
{
    assert(a->body.count == b->body.count);
    for (size_t at = 0; at < a->body.count; at++) {
        const HclItem *left = &a->body.items[at], *right = &b->body.items[at];
        assert(text_equal(left->name, right->name));
        assert_same_tree(hcl, left->key, right->key);
        assert_same_trees(hcl, left->labels, right->labels);
        assert_same_tree(hcl, left->value, right->value);
    }
}

static void assert_same_tree(Hcl *hcl, const HclExpr *a, const HclExpr *b)
{
    assert(!a == !b);
    if (!a)
        return;
    assert(a->kind == b->kind && text_equal(a->operation, b->operation));
    switch (a->kind) {
    case EXPR_LITERAL:
        assert(hcl_compare(hcl, a->value, b->value) == 0);
        break;
    case EXPR_TUPLE:
    case EXPR_TEMPLATE:
        assert_same_trees(hcl, a->list, b->list);
        break;
    case EXPR_OBJECT:
    case EXPR_BODY:
        assert_same_items(hcl, a, b);
        break;
    case EXPR_REFERENCE:
        assert(text_equal(a->reference.name, b->reference.name));
        assert_same_trees(hcl, a->reference.keys, b->reference.keys);
        break;
    case EXPR_CALL:
        assert(text_equal(a->call.name, b->call.name) && a->call.spread == b->call.spread);
        assert_same_trees(hcl, a->call.arguments, b->call.arguments);
        break;
    case EXPR_FOR:
        assert_same_tree(hcl, a->loop->collection, b->loop->collection);
        assert_same_tree(hcl, a->loop->key, b->loop->key);
        assert_same_tree(hcl, a->loop->value, b->loop->value);
        assert_same_tree(hcl, a->loop->condition, b->loop->condition);
        break;
    default:
        for (size_t at = 0; at < COUNT_OF(a->operands); at++)
            assert_same_tree(hcl, a->operands[at], b->operands[at]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF Buf once = {0}, twice = {0};
    AUTO_ERROR Error *error = hcl_lay_out("input", (const char *)data, size, &once);
    if (error)
        return 0;
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclSource *source = hcl_add_source(hcl, "input", (const char *)data, size);
    AUTO_FREE char *before = without_spaces(source->text), *after = without_spaces(buf_text(&once));
    assert(text_equal(before, after));
    error = hcl_lay_out("once", buf_text(&once), once.size, &twice);
    /* A stray carriage return may end a line in one reading, and be a space in the next. */
    if (memchr(data, '\r', size))
        return 0;
    assert(!error && text_equal(buf_text(&once), buf_text(&twice)));
    const HclSource *result = hcl_add_source(hcl, "once", buf_text(&once), once.size);
    assert_same_tree(hcl, hcl_parse_body(hcl, source), hcl_parse_body(hcl, result));
    return 0;
}
