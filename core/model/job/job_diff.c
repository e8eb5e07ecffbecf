/* Compares two jobs by walking their field tables. */
#include "model/job/job_diff.h"

#include "base/data/hash.h"
#include "model/record/record_json.h"

static const char *const kind_names[] = {"None", "Added", "Deleted", "Edited", NULL};

/* clang-format off */
static const Type field_diff_type = TYPE(FieldDiff,
    FIELD(FieldDiff, name, STRING, 0, "Name"),
    FIELD(FieldDiff, kind, ENUM, 0, "Type", .names = kind_names),
    FIELD(FieldDiff, old_text, STRING, 0, "Old"),
    FIELD(FieldDiff, new_text, STRING, 0, "New"),
    FIELD(FieldDiff, annotations, STRINGS, 0, "Annotations"));

static const Type object_diff_type;
#define COMMON_FIELDS(name_key)                                             \
    FIELD(Diff, name, STRING, 0, name_key),                                 \
    FIELD(Diff, kind, ENUM, 0, "Type", .names = kind_names),                \
    FIELD(Diff, fields, LIST, 0, "Fields", .type = &field_diff_type),       \
    FIELD(Diff, objects, LIST, 0, "Objects", .type = &object_diff_type)

static const Type object_diff_type = TYPE(Diff, COMMON_FIELDS("Name"));

static const Type task_diff_type = TYPE(Diff, COMMON_FIELDS("Name"),
    FIELD(Diff, annotations, STRINGS, 0, "Annotations"));

static const Type group_diff_type = TYPE(Diff, COMMON_FIELDS("Name"),
    FIELD(Diff, parts, LIST, 0, "Tasks", .type = &task_diff_type),
    FIELD(Diff, updates, INT_MAP, 0, "Updates"));

static const Type job_diff_type = TYPE(Diff, COMMON_FIELDS("ID"),
    FIELD(Diff, parts, LIST, 0, "TaskGroups", .type = &group_diff_type));
/* clang-format on */

static Diff *diff_new(const Type *type, const char *name, bool has_old, bool has_new)
{
    Diff *diff = record_new(type);
    diff->name = xstrdup(name);
    diff->kind = has_old == has_new ? DIFF_NONE : has_new ? DIFF_ADDED : DIFF_DELETED;
    return diff;
}

static void note_change(Diff *diff, DiffKind inner)
{
    if (diff->kind == DIFF_NONE && inner != DIFF_NONE)
        diff->kind = DIFF_EDITED;
}

static void add_field(Diff *diff, const char *name, const char *old, const char *new, bool context)
{
    DiffKind kind = text_equal(old, new) ? DIFF_NONE
                    : text_is_empty(old) ? DIFF_ADDED
                    : text_is_empty(new) ? DIFF_DELETED
                                         : DIFF_EDITED;
    if (kind == DIFF_NONE && !context)
        return;
    FieldDiff *field = records_add_new(&diff->fields, &field_diff_type);
    field->kind = (uint8_t)kind;
    field->name = xstrdup(name);
    field->old_text = xstrdup(old);
    field->new_text = xstrdup(new);
    note_change(diff, kind);
}

/* Takes over the object, and drops it if nothing in it changed. */
static void add_object(Diff *diff, Diff *object)
{
    note_change(diff, object->kind);
    if (object->kind == DIFF_NONE)
        record_unref(object);
    else
        vec_push(&diff->objects, object);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const StringPair *)a)->key, ((const StringPair *)b)->key);
}

/* Frees both maps, which need not be sorted yet. */
static void add_fields(Diff *diff, StringMap *old, StringMap *new, bool context)
{
    vec_sort(old, compare_keys);
    vec_sort(new, compare_keys);
    for (size_t i = 0, k = 0; i < old->count || k < new->count;) {
        int order = i == old->count ? 1 : k == new->count ? -1 : compare_keys(&old->items[i], &new->items[k]);
        StringPair before = order <= 0 ? old->items[i++] : (StringPair){0};
        StringPair after = order >= 0 ? new->items[k++] : (StringPair){0};
        add_field(diff, before.key ? before.key : after.key, before.value, after.value, context);
    }
    string_map_free(old);
    string_map_free(new);
}

static void flatten_value(StringMap *out, const char *path, const Value *value)
{
    if (value_kind(value) == VALUE_MAP) {
        VEC_EACH (member, &value->map) {
            AUTO_FREE char *inner = *path ? xasprintf("%s[%s]", path, member.key) : xstrdup(member.key);
            flatten_value(out, inner, member.value);
        }
    } else if (value_kind(value) == VALUE_LIST) {
        for (size_t i = 0; i < value->list.count; i++) {
            AUTO_FREE char *inner = xasprintf("%s[%zu]", path, i);
            flatten_value(out, inner, value->list.items[i]);
        }
    } else if (value_kind(value) != VALUE_NULL) {
        Buf text = {0};
        if (value->kind == VALUE_STRING)
            buf_add_text(&text, value->string);
        else
            value_write_json(&(JsonWriter){.out = &text}, value);
        vec_push(out, (StringPair){xstrdup(path), buf_take(&text)});
    }
}

/* A job's, group's or task's name heads its diff. */
static bool is_compared(const Type *type, const Field *field)
{
    bool is_heading = field->flags & FIELD_LABEL && (type == &job_type || type == &group_type || type == &task_type);
    return field->wire && field->json && !(field->flags & FIELD_FROM_SERVER) && !is_heading;
}

static StringMap flatten_plain_fields(const void *record)
{
    StringMap out = {0};
    if (!record)
        return out;
    TYPE_EACH_FIELD (field, record_type(record)) {
        const void *member = field_in(record, field);
        char *text = NULL;
        if (!is_compared(record_type(record), field))
            continue;
        if (field->kind == FIELD_BOOL)
            text = xstrdup(*(const bool *)member ? "true" : "false");
        else if (field->kind == FIELD_ENUM)
            text = xstrdup(field->names[*(const uint8_t *)member]);
        else if (field->kind == FIELD_INT || field->kind == FIELD_DURATION)
            text = xasprintf("%lld", (long long)*(const int64_t *)member);
        else if (field->kind == FIELD_STRING)
            text = xstrdup(text_or_empty(*(char *const *)member));
        else if (field->kind == FIELD_STRING_MAP)
            VEC_EACH (pair, (const StringMap *)member)
                vec_push(&out, (StringPair){xasprintf("%s[%s]", field->json, pair.key), xstrdup(pair.value)});
        if (text)
            vec_push(&out, (StringPair){xstrdup(field->json), text});
    }
    return out;
}

static Diff *diff_values(const char *name, const Value *old, const Value *new, bool context)
{
    StringMap before = {0}, after = {0};
    flatten_value(&before, "", old);
    flatten_value(&after, "", new);
    Diff *diff = diff_new(&object_diff_type, name, before.count, after.count);
    add_fields(diff, &before, &after, context);
    return diff;
}

/* As sets. */
static Diff *diff_strings(const char *name, const Strings *old, const Strings *new, bool context)
{
    Diff *diff = diff_new(&object_diff_type, name, old->count, new->count);
    AUTO_HASH Hash before = {0};
    AUTO_HASH Hash after = {0};
    VEC_EACH (text, old)
        hash_put_text(&before, text, text);
    VEC_EACH (text, new)
        if (!hash_put_text(&after, text, text))
            add_field(diff, name, hash_get_text(&before, text), text, context);
    VEC_EACH (text, old)
        if (!hash_put_text(&after, text, text))
            add_field(diff, name, text, NULL, context);
    return diff;
}

static Diff *diff_records(const char *name, const void *old, const void *new, bool context);

/* What an item of the list is called. */
static char *item_name(const Field *field)
{
    if (field->type == &port_type)
        return xstrdup(field->offset == offsetof(Network, static_ports) ? "Static Port" : "Dynamic Port");
    if (field->type == &scaling_type)
        return xstrdup("Scaling");
    int size = (int)strlen(field->json);
    if (text_ends_with(field->json, "ies"))
        return xasprintf("%.*sy", size - 3, field->json);
    return xasprintf("%.*s", size - text_ends_with(field->json, "s"), field->json);
}

static void add_item(Diff *diff, const Field *field, const void *old, const void *new, bool context)
{
    if (field->type != &group_type && field->type != &task_type) {
        AUTO_FREE char *name = item_name(field);
        add_object(diff, diff_records(name, old, new, context));
        return;
    }
    Diff *part = diff_records(record_label(old ? old : new), old, new, context);
    note_change(diff, part->kind);
    vec_push(&diff->parts, part);
}

/* Items go together by their label or, lacking one, when they are the same. */
static char *pairing_key(const void *record, Hash *seen)
{
    const char *label = record_label(record);
    char *key = label ? xstrdup(label) : record_to_json(record, false);
    while (hash_put_text(seen, key, seen)) {
        char *repeat = xasprintf("%s\n%zu", key, seen->count);
        free(key);
        key = repeat;
    }
    return key;
}

static void diff_lists(Diff *diff, const Field *field, const Records *old, const Records *new, bool context)
{
    if (field->type == &network_type && old->count == 1 && new->count == 1) {
        add_item(diff, field, old->items[0], new->items[0], context);
        return;
    }
    AUTO_HASH Hash old_keys = {0};
    AUTO_HASH Hash new_keys = {0};
    AUTO_HASH Hash unpaired = {0};
    AUTO_STRINGS Strings keys = {0};
    VEC_EACH (item, old) {
        vec_push(&keys, pairing_key(item, &old_keys));
        hash_put_text(&unpaired, vec_last(&keys), item);
    }
    VEC_EACH (item, new) {
        AUTO_FREE char *key = pairing_key(item, &new_keys);
        add_item(diff, field, hash_remove_text(&unpaired, key), item, context);
    }
    VEC_EACH (key, &keys)
        if (hash_get_text(&unpaired, key))
            add_item(diff, field, hash_get_text(&unpaired, key), NULL, context);
}

static int compare_names(const void *a, const void *b)
{
    return text_compare((*(Diff *const *)a)->name, (*(Diff *const *)b)->name);
}

static Diff *diff_records(const char *name, const void *old, const void *new, bool context)
{
    static const Records nothing; /* reads as an empty member of any kind */
    const Type *type = record_type(old ? old : new);
    const Type *shown = type == &job_type     ? &job_diff_type
                        : type == &group_type ? &group_diff_type
                        : type == &task_type  ? &task_diff_type
                                              : &object_diff_type;
    Diff *diff = diff_new(shown, name, old, new);
    StringMap old_fields = flatten_plain_fields(old), new_fields = flatten_plain_fields(new);
    add_fields(diff, &old_fields, &new_fields, context && shown == &object_diff_type);

    TYPE_EACH_FIELD (field, type) {
        const void *before = old ? field_in(old, field) : &nothing, *after = new ? field_in(new, field) : &nothing;
        if (!is_compared(type, field))
            continue;
        if (field->kind == FIELD_STRINGS)
            add_object(diff, diff_strings(field->json, before, after, context));
        else if (field->kind == FIELD_VALUE)
            add_object(diff, diff_values(field->json, *(Value *const *)before, *(Value *const *)after, context));
        else if (field->kind == FIELD_RECORD && (*(void *const *)before || *(void *const *)after))
            add_object(diff, diff_records(field->json, *(void *const *)before, *(void *const *)after, context));
        else if (field->kind == FIELD_LIST || field->kind == FIELD_MAP)
            diff_lists(diff, field, before, after, context);
    }
    vec_sort(&diff->parts, compare_names);
    return diff;
}

Diff *job_diff(const Job *old, const Job *new, bool context)
{
    assert(old || new);
    return diff_records(new ? new->id : old->id, old, new, context);
}

static void annotate_count(FieldDiff *count)
{
    long long before = strtoll(text_or_empty(count->old_text), NULL, 10),
              after = strtoll(text_or_empty(count->new_text), NULL, 10);
    if (before != after)
        strings_add(&count->annotations, after > before ? "forces create" : "forces destroy");
}

static void annotate_group(Diff *group)
{
    FieldDiff *count = records_find(&group->fields, "Count");
    if (count)
        annotate_count(count);
    bool in_place =
        int_map_get(&group->updates, "in-place update") && !int_map_get(&group->updates, "create/destroy update");
    const char *effect = group->kind == DIFF_ADDED     ? "forces create"
                         : group->kind == DIFF_DELETED ? "forces destroy"
                         : in_place                    ? "forces in-place update"
                                                       : "forces create/destroy update";
    VEC_EACH (task, &group->parts)
        if (task->kind != DIFF_NONE)
            strings_add(&task->annotations, effect);
}

Diff *job_diff_without_groups(const Job *old, const Job *new)
{
    Job before = old ? *old : *new, after = *new;
    before.groups.count = after.groups.count = 0;
    return job_diff(old ? &before : NULL, &after, true);
}

Diff *job_diff_group(Diff *job, const Group *old, const Group *new, IntMap *updates)
{
    Diff *group = diff_records((new ? new : old)->name, old, new, true);
    group->updates = *updates;
    *updates = (IntMap){0};
    note_change(job, group->kind);
    annotate_group(group);
    return group;
}

void job_diff_write_rest(JsonWriter *json, const Diff *job)
{
    TYPE_EACH_FIELD (field, &job_diff_type) {
        if (field->type == &group_diff_type)
            continue;
        json_write_key(json, field->json);
        field_write_json(json, job, field);
    }
}
