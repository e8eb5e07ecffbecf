/* An expression gives a value or a reported cause, never neither, and a value can be written out and read back. */
#include "base/data/text.h"
#include "lang/hcl/eval.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclExpr *expression = hcl_parse_expression(hcl, hcl_add_source(hcl, "expression", (const char *)data, size));
    const HclValue *value = expression ? hcl_eval(hcl, expression, NULL) : NULL;
    AUTO_BUF Buf json = {0};
    if (value)
        hcl_add_json(hcl, &json, value);
    AUTO_ERROR Error *error = hcl_failure(hcl);
    if (error)
        return 0;
    assert(value && utf8_is_valid(json.data, json.size));
    const HclExpr *again = hcl_parse_json(hcl, hcl_add_source(hcl, "again", json.data, json.size), false);
    assert(again || hcl->stopped);
    return 0;
}
