/* Decodes blocks into records. */
#include "lang/hcl/decode.h"

#include "lang/hcl/convert.h"
#include "lang/hcl/number.h"
#include "model/record/record_json.h"

static bool is_labelled(const HclDecoder *decoder, const Type *type)
{
    TYPE_EACH_FIELD (field, type)
        if (field->flags & FIELD_LABEL)
            return !decoder->api_names;
    return false;
}

static char *keep_text(Hcl *hcl, const HclValue *string)
{
    return xstrdup(hcl_spend_memory(hcl, string->size + 32) ? string->text : "");
}

/* An item's value on its way into a field. */
typedef struct {
    Hcl *hcl;
    const HclValue *value;
    HclSpan span;
    const char *what;
} Given;

static const HclValue *given_as(Given given, const HclType *type)
{
    return hcl_require(given.hcl, given.value, type, given.span, given.what);
}

static Error *store_text(Hcl *hcl, void *member, const Field *field, const HclValue *text)
{
    switch (field->kind) {
    case FIELD_ENUM:
        return field_parse_enum(field, text->text, member);
    case FIELD_TIME:
        return time_parse(text->text, member);
    case FIELD_BYTES:
        return base64_decode(member, text->text, text->size);
    case FIELD_ID:
        return !text->size || id_parse(text->text, member) ? NULL : error_new(ERROR_INVALID, "this is not a UUID");
    default:
        *(char **)member = keep_text(hcl, text);
        return NULL;
    }
}

static void store_items(Given given, void *member, const Field *field)
{
    bool keyed = field->kind == FIELD_STRING_MAP || field->kind == FIELD_INT_MAP;
    const HclValue *items = given_as(given, keyed ? &hcl_string_map_type : &hcl_string_list_type);
    for (size_t i = 0; items && i < items->count; i++) {
        int64_t number;
        if (items->items[i]->kind == HCL_NULL)
            hcl_error(given.hcl, given.span, "%s must not hold null", given.what);
        else if (field->kind == FIELD_STRINGS)
            vec_push((Strings *)member, keep_text(given.hcl, items->items[i]));
        else if (field->kind == FIELD_STRING_MAP)
            vec_push((StringMap *)member,
                     (StringPair){keep_text(given.hcl, items->keys[i]), keep_text(given.hcl, items->items[i])});
        else if (!hcl_require_int(given.hcl, items->items[i], given.span, given.what, &number))
            return;
        else if (keyed)
            int_map_add(member, items->keys[i]->text, number);
        else
            vec_push((Ints *)member, number);
    }
}

static void store_value(Given given, Value **member)
{
    if (given.value->depth >= VALUE_MAX_DEPTH)
        hcl_error(given.hcl, given.span, "%s is nested deeper than the limit of %d levels", given.what,
                  VALUE_MAX_DEPTH - 1);
    else
        *member = hcl_export(given.hcl, given.value);
}

static void store(Given given, void *record, const Field *field)
{
    void *member = field_in(record, field);
    const HclValue *value;
    if (!given.value || given.value->kind == HCL_NULL ||
        (field->kind == FIELD_ENUM && given.value->kind == HCL_STRING && !given.value->size))
        return;
    field_clear(record, field);
    field_mark_unset(record, field, false);
    switch (field->kind) {
    case FIELD_BOOL:
        *(bool *)member = (value = given_as(given, &hcl_bool_type)) && value->boolean;
        break;
    case FIELD_INT:
        hcl_require_int(given.hcl, given.value, given.span, given.what, member);
        break;
    case FIELD_DURATION:
        hcl_require_duration(given.hcl, given.value, given.span, given.what, member);
        break;
    case FIELD_FLOAT:
        *(double *)member = (value = given_as(given, &hcl_number_type)) ? hcl_number_to_double(value) : 0;
        break;
    case FIELD_STRINGS:
    case FIELD_INTS:
    case FIELD_STRING_MAP:
    case FIELD_INT_MAP:
        store_items(given, member, field);
        break;
    case FIELD_VALUE:
        store_value(given, member);
        break;
    default: {
        AUTO_ERROR Error *error =
            (value = given_as(given, &hcl_string_type)) ? store_text(given.hcl, member, field, value) : NULL;
        if (error)
            hcl_error(given.hcl, given.span, "%s: %s", given.what, error->message);
    }
    }
}

/* A block of attributes as a map of strings. */
static const HclValue *read_text_block(Hcl *hcl, HclScoped block)
{
    AUTO_VEC HclValues pairs = {0};
    AUTO_VEC HclItems items = hcl_items(hcl, block.item->value, block.scope);
    VEC_EACH (item, &items) {
        const HclValue *text =
            hcl_require(hcl, hcl_attribute(hcl, item), &hcl_string_type, item.item->value->span, item.item->name);
        if (text) {
            vec_push(&pairs, hcl_text(hcl, item.item->name));
            vec_push(&pairs, text);
        }
    }
    return hcl_mapping(hcl, HCL_MAP, &pairs);
}

static const HclValue *read_free_form_block(Hcl *hcl, HclScoped block)
{
    const HclValue *object = hcl_free_form(hcl, block.item->value, block.scope);
    AUTO_VEC HclValues pairs = {0};
    for (size_t i = 0; object && i < object->count; i++) {
        if (object->items[i]->kind != HCL_NULL) {
            vec_push(&pairs, object->keys[i]);
            vec_push(&pairs, object->items[i]);
        }
    }
    return object ? hcl_mapping(hcl, HCL_OBJECT, &pairs) : NULL;
}

static void report_repeat(Hcl *hcl, const HclItem *item)
{
    hcl_error(hcl, item->span, "\"%s\" may be given only once here; put the two together", item->name);
}

static void decode_blocks(HclDecoder *decoder, void *record, const Field *field, HclScoped item)
{
    Hcl *hcl = decoder->hcl;
    bool of_records = field->kind >= FIELD_RECORD;
    AUTO_VEC HclItems blocks =
        hcl_blocks(hcl, item, field->kind == FIELD_MAP || (of_records && is_labelled(decoder, field->type)));
    void *member = field_in(record, field);
    VEC_EACH (block, &blocks) {
        if (field->kind == FIELD_LIST || field->kind == FIELD_MAP) {
            vec_push((Records *)member, hcl_decode(decoder, field->type, block));
        } else if (!field_is_unset(record, field)) {
            report_repeat(hcl, block.item);
        } else if (of_records) {
            *(void **)member = hcl_decode(decoder, field->type, block);
        } else {
            const HclValue *value = (field->kind == FIELD_VALUE ? read_free_form_block : read_text_block)(hcl, block);
            store((Given){hcl, value, block.item->span, block.item->name}, record, field);
        }
    }
}

/* One item into one field. */
static void decode_field(HclDecoder *decoder, void *record, const Field *field, HclScoped item)
{
    Hcl *hcl = decoder->hcl;
    bool is_map = field->kind == FIELD_STRING_MAP || field->kind == FIELD_INT_MAP;
    if (field->kind == FIELD_COMPUTED)
        return;
    if (field->kind >= FIELD_RECORD ||
        (!decoder->api_names && (field->kind == FIELD_VALUE || (is_map && hcl_may_be_block(item.item))))) {
        decode_blocks(decoder, record, field, item);
        return;
    }
    if (is_map ? !field_is_unset(record, field)
               : item.item->key && !field_is_empty(record, field) && !(field->flags & FIELD_LABEL)) {
        report_repeat(hcl, item.item);
        return;
    }
    char what[64] = "\"";
    *stpncpy(what + 1, item.item->name, sizeof what - 3) = '"';
    store((Given){hcl, hcl_attribute(hcl, item), item.item->value->span, what}, record, field);
}

static const Field *find_field(const HclDecoder *decoder, const Type *type, const HclItem *item)
{
    if (decoder->api_names)
        return type_find_json_field(type, item->name);
    TYPE_EACH_FIELD (field, type)
        if (hcl_item_is(item, field->file))
            return field;
    return NULL;
}

static bool holds_something(const HclExpr *json)
{
    if (json->kind == EXPR_OBJECT)
        VEC_EACH (member, &json->body)
            if (holds_something(member.value))
                return true;
    if (json->kind != EXPR_LITERAL)
        return json->kind == EXPR_TUPLE && json->list.count;
    const HclValue *value = json->value;
    return value->kind == HCL_STRING   ? value->size
           : value->kind == HCL_NUMBER ? hcl_number_sign(value) != 0
                                       : value->boolean;
}

/* The name of a block inside `type` that has this key, or NULL. */
static const char *find_home(const Type *type, const HclItem *item)
{
    TYPE_EACH_FIELD (outer, type)
        if (outer->file && outer->kind >= FIELD_RECORD && outer->kind != FIELD_COMPUTED)
            TYPE_EACH_FIELD (inner, outer->type)
                if (hcl_item_is(item, inner->file))
                    return outer->file;
    return NULL;
}

static void report_unknown(HclDecoder *decoder, const Type *type, const HclRules *rules, const HclItem *block,
                           const HclItem *item)
{
    Hcl *hcl = decoder->hcl;
    if (item->value->kind == EXPR_INVALID || (decoder->api_names && !holds_something(item->value)) ||
        !hcl_spend(hcl, 500))
        return;
    Suggestion suggestion = {.typed = item->name};
    TYPE_EACH_FIELD (field, type)
        suggestion_offer(&suggestion, decoder->api_names ? field->json : field->file);
    for (const char *const *name = rules ? rules->names : NULL; name && *name; name++)
        suggestion_offer(&suggestion, *name);
    const char *home = decoder->api_names ? NULL : find_home(type, item), *hint = hcl_hint(hcl, suggestion.best);
    if (home && !(suggestion.best && suggestion.distance < 2))
        hint = hcl_printf(hcl, "; did you mean to put it in a %s block?", home);
    (decoder->lenient ? hcl_warning : hcl_error)(hcl, item->span, "unknown %s \"%s\" in %s%s",
                                                 hcl_item_is_block(item) ? "block" : "key", item->name, block->name,
                                                 hint);
}

static const HclRules *find_rules(const HclDecoder *decoder, const Type *type)
{
    for (const HclRules *rules = decoder->rules; rules && rules->type; rules++)
        if (rules->type == type)
            return rules;
    return NULL;
}

static void decode_item(HclDecoder *decoder, void *record, const HclRules *rules, const HclItem *block, HclScoped item)
{
    for (const char *const *name = rules ? rules->names : NULL; name && *name; name++) {
        if (hcl_item_is(item.item, *name)) {
            HclItem *spelled = hcl_copy(decoder->hcl, item.item, sizeof *item.item);
            spelled->name = *name;
            rules->read(decoder, record, (HclScoped){spelled, item.scope});
            return;
        }
    }
    const Field *field = find_field(decoder, record_type(record), item.item);
    if (field)
        decode_field(decoder, record, field, item);
    else
        report_unknown(decoder, record_type(record), rules, block, item.item);
}

/* Of the blocks of a map with one name, the last counts. */
static void drop_repeated_keys(HclDecoder *decoder, Records *records)
{
    AUTO_HASH Hash last = {0};
    VEC_EACH (record, records)
        if (hash_put_text(&last, record_label(record), record))
            hcl_warning(decoder->hcl, hcl_origin(decoder, record)->block->span,
                        "this replaces an earlier block called \"%s\"", record_label(record));
    size_t kept = 0;
    VEC_EACH (record, records) {
        if (hash_get_text(&last, record_label(record)) == record) {
            records->items[kept++] = record;
        } else {
            hash_remove(&decoder->origins, &record, sizeof record);
            record_unref(record);
        }
    }
    records->count = kept;
}

void *hcl_decode(HclDecoder *decoder, const Type *type, HclScoped block)
{
    Hcl *hcl = decoder->hcl;
    void *record = record_new_unset(type);
    HclOrigin *origin = HCL_NEW(hcl, HclOrigin);
    origin->block = block.item;
    hash_put(&decoder->origins, &record, sizeof record, origin);
    hcl->at = block.item->span;
    hcl_spend_memory(hcl, type->size + 100);
    TYPE_EACH_FIELD (field, type)
        if (field->flags & FIELD_LABEL && block.item->labels.count)
            *(char **)field_in(record, field) = keep_text(hcl, block.item->labels.items[0]->value);

    size_t errors_before = hcl->error_count;
    const HclRules *rules = find_rules(decoder, type);
    AUTO_VEC HclItems items = hcl_items(hcl, block.item->value, block.scope);
    origin->has_errors = hcl->error_count > errors_before;
    VEC_EACH (item, &items) {
        size_t records_before = decoder->origins.count;
        errors_before = hcl->error_count;
        decode_item(decoder, record, rules, block.item, item);
        origin->has_errors |= item.item->value->kind == EXPR_INVALID ||
                              (hcl->error_count > errors_before && decoder->origins.count == records_before);
    }
    TYPE_EACH_FIELD (field, type)
        if (field->kind == FIELD_MAP)
            drop_repeated_keys(decoder, field_in(record, field));
    if (rules && rules->finish)
        rules->finish(decoder, record);
    return record;
}

const HclOrigin *hcl_origin(const HclDecoder *decoder, const void *record)
{
    return hash_get(&decoder->origins, &record, sizeof record);
}

static void *decode_file(HclDecoder *decoder, const Type *type, const char *block, const HclExpr *file)
{
    Hcl *hcl = decoder->hcl;
    HclItem whole = {.name = "this file", .value = file};
    if (!block || decoder->api_names)
        return hcl_decode(decoder, type, (HclScoped){&whole, NULL});
    if (file->body.count != 1 || !hcl_item_is(file->body.items, block))
        return hcl_error(hcl, (HclSpan){file->span.start, file->span.start}, "expected one %s block, and nothing else",
                         block);
    AUTO_VEC HclItems blocks = hcl_blocks(hcl, (HclScoped){file->body.items, NULL}, is_labelled(decoder, type));
    return blocks.count == 1 ? hcl_decode(decoder, type, blocks.items[0])
                             : hcl_error(hcl, file->body.items->span, "expected one %s block with a name", block);
}

Error *hcl_read_record(const Type *type, const char *block, const char *name, const Buf *text, void *record)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclSource *source = hcl_add_source(hcl, name, buf_text(text), text->size);
    const HclExpr *file = hcl_parse_settings(hcl, source);
    HclDecoder decoder = {.hcl = hcl, .api_names = source && hcl_source_is_json(source)};
    AUTO_RECORD void *decoded = file ? decode_file(&decoder, type, block, file) : NULL;
    hash_free(&decoder.origins);
    TRY(hcl_failure(hcl));
    *(void **)record = TAKE(decoded);
    return NULL;
}
