/* Finds the blocks in a body, and expands dynamic ones. */
#include "lang/hcl/body.h"

#include "base/data/hash.h"
#include "base/data/text.h"
#include "lang/hcl/convert.h"

/* Items of JSON and of the older HCL have a key, and do not say whether they are blocks. */
bool hcl_may_be_block(const HclItem *item)
{
    return hcl_item_is_block(item) ||
           (item->key && (item->value->kind == EXPR_OBJECT || item->value->kind == EXPR_TUPLE));
}

bool hcl_item_is_comment(const HclItem *item)
{
    return item->key && text_equal(item->name, "//");
}

static HclItem *new_block(Hcl *hcl, const char *name, HclSpan span, const HclExpr *body)
{
    HclExpr *as_body = hcl_copy(hcl, body, sizeof *body);
    as_body->kind = EXPR_BODY;
    return hcl_copy(hcl, &(HclItem){.name = name, .span = span, .value = as_body}, sizeof(HclItem));
}

/* `label` is the member whose key is the block's label, once that is known. */
static void add_json_blocks(Hcl *hcl, HclItems *blocks, HclScoped item, const HclExpr *json, bool labelled,
                            const HclItem *label)
{
    if (json->kind == EXPR_TUPLE) {
        VEC_EACH (each, &json->list)
            add_json_blocks(hcl, blocks, item, each, labelled, label);
    } else if (json->kind != EXPR_OBJECT) {
        if (json->kind != EXPR_LITERAL || json->value->kind != HCL_NULL)
            hcl_error(hcl, json->span, "\"%s\" is a block, so expected { } here%s", item.item->name,
                      label ? ", under the block's name" : "");
    } else if (labelled && !label) {
        VEC_EACH_POINTER (member, &json->body)
            if (!hcl_item_is_comment(member))
                add_json_blocks(hcl, blocks, item, member->value, labelled, member);
    } else if (hcl_spend(hcl, 1)) {
        HclItem *block = new_block(hcl, item.item->name, label ? label->span : item.item->span, json);
        if (label)
            block->labels = (HclExprs){(const HclExpr **)&label->key, 1};
        vec_push(blocks, (HclScoped){block, item.scope});
    }
}

HclItems hcl_blocks(Hcl *hcl, HclScoped item, bool labelled)
{
    HclItems blocks = {0};
    const HclItem *block = item.item;
    if (block->key)
        add_json_blocks(hcl, &blocks, item, block->value, labelled, NULL);
    else if (block->value->kind == EXPR_INVALID)
        return blocks;
    else if (!hcl_item_is_block(block))
        hcl_error(hcl, block->span, "\"%s\" is a block: write %s%s { ... }, without =", block->name, block->name,
                  labelled ? " \"NAME\"" : "");
    else if (block->labels.count > labelled)
        hcl_error(hcl, block->labels.items[labelled]->span, "a %s block takes %s", block->name,
                  labelled ? "only one label" : "no label");
    else if (block->labels.count < labelled)
        hcl_error(hcl, block->span, "a %s block needs a name: %s \"NAME\" { ... }", block->name, block->name);
    else
        vec_push(&blocks, item);
    return blocks;
}

const HclValue *hcl_attribute(Hcl *hcl, HclScoped item)
{
    if (hcl_item_is_block(item.item))
        return hcl_error(hcl, item.item->span, "\"%s\" is not a block: write %s = ...", item.item->name,
                         item.item->name);
    return hcl_eval(hcl, item.item->value, item.scope);
}

bool hcl_require_known(Hcl *hcl, const HclItem *item, const char *const *names, const char *where)
{
    for (const char *const *name = names; *name; name++)
        if (hcl_item_is(item, *name))
            return true;
    Suggestion suggestion = {.typed = item->name};
    for (const char *const *name = names; *name; name++)
        suggestion_offer(&suggestion, *name);
    if (!hcl_item_is_comment(item) && item->value->kind != EXPR_INVALID)
        hcl_error(hcl, item->span, "unknown key \"%s\" in %s%s", item->name, where, hcl_hint(hcl, suggestion.best));
    return false;
}

static const char *iterator_name(Hcl *hcl, const HclItem *dynamic)
{
    const HclItem *iterator = hcl_find_item(dynamic->value, "iterator");
    if (!iterator)
        return hcl_label(dynamic);
    const char *name =
        iterator->value->kind == EXPR_JSON_STRING ? iterator->value->value->text : hcl_keyword(iterator->value);
    return name ? name : hcl_error(hcl, iterator->value->span, "an iterator is one bare word, without quotes");
}

static const HclExpr *dynamic_content(Hcl *hcl, const HclItem *dynamic)
{
    static const char *const names[] = {"for_each", "iterator", "labels", "content", NULL};
    const HclExpr *content = NULL;
    size_t count = 0;
    VEC_EACH_POINTER (item, &dynamic->value->body) {
        if (!hcl_require_known(hcl, item, names, "a dynamic block") || !hcl_item_is(item, "content"))
            continue;
        AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){item, NULL}, false);
        count += blocks.count;
        content = blocks.count ? blocks.items[0].item->value : content;
    }
    if (count != 1 || !hcl_find_item(dynamic->value, "for_each"))
        return hcl_error(hcl, dynamic->span, "a dynamic block needs for_each, and one content block");
    return content;
}

static bool add_labels(Hcl *hcl, HclItem *block, HclScoped labels)
{
    HclSpan span = labels.item->value->span;
    const HclValue *texts = hcl_require(hcl, hcl_attribute(hcl, labels), &hcl_string_list_type, span, "\"labels\"");
    if (!texts)
        return false;
    block->labels = (HclExprs){hcl_alloc(hcl, texts->count, sizeof(void *)), texts->count};
    for (size_t i = 0; i < texts->count; i++) {
        if (!hcl_require(hcl, texts->items[i], &hcl_string_type, span, "a label"))
            return false;
        block->labels.items[i] = hcl_literal_new(hcl, texts->items[i], span);
    }
    return true;
}

static void expand_dynamic(Hcl *hcl, HclItems *items, HclScoped dynamic)
{
    static const HclValue key = {.kind = HCL_STRING, .text = "key", .size = 3},
                          value = {.kind = HCL_STRING, .text = "value", .size = 5};
    static const HclValue *turn_keys[] = {&key, &value};
    static const HclValue turn_shape = {.kind = HCL_OBJECT, .keys = turn_keys, .count = 2};

    const HclExpr *content = dynamic_content(hcl, dynamic.item);
    const char *iterator = iterator_name(hcl, dynamic.item);
    const HclItem *for_each = hcl_find_item(dynamic.item->value, "for_each"),
                  *labels = hcl_find_item(dynamic.item->value, "labels");
    const HclValue *collection = content && iterator ? hcl_attribute(hcl, (HclScoped){for_each, dynamic.scope}) : NULL;
    if (collection && !hcl_is_collection(collection))
        hcl_error(hcl, for_each->value->span, "\"for_each\" must be a list, set or map, not %s",
                  hcl_kind_name(collection->kind));
    for (size_t i = 0; collection && hcl_is_collection(collection) && i < collection->count && hcl_spend(hcl, 10);
         i++) {
        HclScope *scope = HCL_NEW(hcl, HclScope);
        const HclValue *turn[] = {hcl_key_at(hcl, collection, i), collection->items[i]};
        *scope = (HclScope){dynamic.scope, iterator, hcl_with_items(hcl, HCL_OBJECT, &turn_shape, turn), NULL};
        HclItem *block = new_block(hcl, hcl_label(dynamic.item), dynamic.item->labels.items[0]->span, content);
        if (labels && !add_labels(hcl, block, (HclScoped){labels, scope}))
            return;
        vec_push(items, (HclScoped){block, scope});
    }
}

HclItems hcl_items(Hcl *hcl, const HclExpr *body, const HclScope *scope)
{
    HclItems items = {0};
    vec_reserve(&items, body->body.count);
    for (size_t i = 0; i < body->body.count && hcl_spend(hcl, 4); i++) {
        HclScoped item = {&body->body.items[i], scope};
        if (hcl_item_is(item.item, "dynamic") && hcl_may_be_block(item.item)) {
            AUTO_VEC HclItems dynamics = hcl_blocks(hcl, item, true);
            VEC_EACH (dynamic, &dynamics)
                expand_dynamic(hcl, &items, dynamic);
        } else if (!hcl_item_is_comment(item.item)) {
            vec_push(&items, item);
        }
    }
    return items;
}

static const HclValue *free_form_block(Hcl *hcl, const HclItem *block, const HclScope *scope)
{
    const HclValue *value = hcl_free_form(hcl, block->value, scope);
    for (size_t i = block->labels.count; value && i--;) {
        const HclValue *pair[] = {block->labels.items[i]->value, hcl_sequence(hcl, HCL_TUPLE, &value, 1)};
        value = hcl_mapping(hcl, HCL_OBJECT, &(HclValues){pair, 2, 2});
    }
    return value;
}

const HclValue *hcl_free_form(Hcl *hcl, const HclExpr *body, const HclScope *scope)
{
    AUTO_VEC HclValues pairs = {0};
    AUTO_HASH Hash blocks = {0}; /* of HclValues, by name */
    bool whole = true;
    VEC_EACH_POINTER (item, &body->body) {
        if (!hcl_spend(hcl, 4))
            break;
        if (hcl_item_is_comment(item))
            continue;
        const HclValue *value =
            hcl_item_is_block(item) ? free_form_block(hcl, item, scope) : hcl_eval(hcl, item->value, scope);
        if (!value) {
            whole = false;
        } else if (hcl_item_is_block(item)) {
            HclValues *alike = hash_get_text(&blocks, item->name);
            if (!alike)
                hash_put_text(&blocks, item->name, alike = HCL_NEW(hcl, HclValues));
            vec_push(alike, value);
        } else {
            vec_push(&pairs, hcl_text(hcl, item->name));
            vec_push(&pairs,
                     !item->key && item->value->kind == EXPR_OBJECT ? hcl_sequence(hcl, HCL_TUPLE, &value, 1) : value);
        }
    }
    VEC_EACH (item, &body->body)
        if (!hcl_item_is_block(&item) && hash_get_text(&blocks, item.name))
            hcl_warning(hcl, item.span, "this has no effect: the %s blocks beside it replace it", item.name);
    HASH_EACH (slot, &blocks) {
        HclValues *alike = slot->value;
        vec_push(&pairs, hcl_text(hcl, hash_key(slot).bytes));
        vec_push(&pairs, hcl_sequence(hcl, HCL_TUPLE, alike->items, alike->count));
        vec_free(alike);
    }
    return whole && !hcl->stopped ? hcl_mapping(hcl, HCL_OBJECT, &pairs) : NULL;
}
