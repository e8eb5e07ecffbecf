/* The keys of a volume's file that its field table does not have. */
#include "lang/jobspec/volume_spec.h"

#include "lang/hcl/convert.h"
#include "lang/jobspec/blocks.h"

static void read_key(HclDecoder *decoder, void *record, HclScoped item)
{
    VolumeOptions *options = &((Volume *)record)->options;
    const char *key = item.item->name;
    HclSpan span = item.item->value->span;
    const HclValue *value = hcl_attribute(decoder->hcl, item);
    if (!text_equal(key, "type")) {
        int64_t *bytes = text_equal(key, "capacity_min")   ? &options->min_bytes
                         : text_equal(key, "capacity_max") ? &options->max_bytes
                                                           : &options->capacity_bytes;
        if (value && !(value->kind == HCL_STRING && !value->size))
            hcl_require_size(decoder->hcl, value, span, key, bytes);
    } else if ((value = hcl_require(decoder->hcl, value, &hcl_string_type, span, key)) &&
               !text_equal(value->text, "host")) {
        hcl_error(decoder->hcl, span, "the type must be \"host\": orch does not run CSI plugins");
    }
}

static const HclItem *find_key(const HclExpr *file, const char *key)
{
    for (size_t at = 0; at < file->body.count; at++)
        if (hcl_item_is(&file->body.items[at], key))
            return &file->body.items[at];
    return NULL;
}

static Volume *decode(Hcl *hcl, const HclExpr *file)
{
    static const char *const keys[] = {"type", "capacity", "capacity_min", "capacity_max", NULL};
    HclRules rules[] = {{&volume_type, keys, read_key, NULL}, {0}, {0}};
    for (const HclRules *each = job_block_rules; each->type; each++)
        if (each->type == &constraint_type)
            rules[1] = *each;
    JobDecoder state = {.decoder = {hcl, .rules = rules}};
    const HclItem *type = find_key(file, "type");
    if (!type)
        return hcl_error(hcl, (HclSpan){file->span.start, file->span.start}, "a volume's file needs type = \"host\"");
    /* The other keys of a CSI volume would only hide that one message. */
    read_key(&state.decoder, &(Volume){0}, (HclScoped){type, NULL});
    if (hcl->error_count)
        return NULL;
    Volume *volume =
        hcl_decode(&state.decoder, &volume_type, (HclScoped){&(HclItem){.name = "this file", .value = file}, NULL});
    hash_free(&state.decoder.origins);
    return volume;
}

Error *volume_spec_read(const char *name, const Buf *text, Volume **volume)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclExpr *file = hcl_parse_settings(hcl, hcl_add_source(hcl, name, buf_text(text), text->size));
    AUTO_RECORD Volume *decoded = file ? decode(hcl, file) : NULL;
    TRY(hcl_failure(hcl));
    *volume = TAKE(decoded);
    return NULL;
}
