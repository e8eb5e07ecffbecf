/* Goes through the attributes and blocks of a body, in the native syntax and in JSON alike. */
#pragma once

#include "lang/hcl/eval.h"

/* An item and the names that its expressions see. Both last as long as the reading. */
typedef struct {
    const HclItem *item;
    const HclScope *scope;
} HclScoped;
typedef VEC(HclScoped) HclItems;

/* The items of a body in order, with each `dynamic` block replaced by the blocks that it makes. Free the array. */
HclItems hcl_items(Hcl *hcl, const HclExpr *body, const HclScope *scope);

/* The blocks that an item stands for: itself, or in JSON one for each object in it. Each has one label, or none. */
HclItems hcl_blocks(Hcl *hcl, HclScoped item, bool labelled);
/* Whether hcl_blocks would find it to be of the right shape. */
bool hcl_may_be_block(const HclItem *item);
/* JSON has no comments, so a member called "//" stands in for one. */
bool hcl_item_is_comment(const HclItem *item);
/* The value of an item that must not be a block. */
const HclValue *hcl_attribute(Hcl *hcl, HclScoped item);

static inline const char *hcl_label(const HclItem *block)
{
    return block->labels.items[0]->value->text;
}

/* Whether the item's name is in the list, which ends with NULL. Reports it if not; `where` is as in "a job". */
bool hcl_require_known(Hcl *hcl, const HclItem *item, const char *const *names, const char *where);

/* A block that no schema describes, as an object. Inner blocks become lists of objects, nested once more for each
 * label, and so does an attribute written as `{ }`, which drivers take for a block. */
const HclValue *hcl_free_form(Hcl *hcl, const HclExpr *body, const HclScope *scope);
