/* Finds the cluster version that a record needs, from its field table. */
#include "model/record/cluster_version.h"

int64_t field_value_version(const Field *field, uint8_t value)
{
    int64_t version = FIRST_CLUSTER_VERSION;
    for (const NewValues *added = field->new_values; added && added->since && added->first <= value; added++)
        version = added->since;
    return version;
}

static bool holds_its_default(const void *record, const Field *field)
{
    const void *member = field_in(record, field);
    switch (field->kind) {
    case FIELD_BOOL:
    case FIELD_ENUM:
        return *(const uint8_t *)member == field->default_number;
    case FIELD_INT:
    case FIELD_DURATION:
        return *(const int64_t *)member == field->default_number;
    case FIELD_STRING:
        return text_equal(*(char *const *)member, field->default_text);
    default:
        return false;
    }
}

typedef struct {
    VersionNeed need;
    const void *skipped; /* a member */
} Search;

static void raise_need(Search *search, int64_t version, const Field *field)
{
    if (version > search->need.version)
        search->need = (VersionNeed){version, field};
}

static void search_record(Search *search, const void *record, bool inside_advisory)
{
    TYPE_EACH_FIELD (field, record_type(record)) {
        const void *member = field_in(record, field);
        if (!field->wire || member == search->skipped || field_is_empty(record, field))
            continue;
        bool advisory = inside_advisory || field->flags & FIELD_ADVISORY;
        if (field->since && !advisory && !holds_its_default(record, field))
            raise_need(search, field->since, field);
        /* A value cannot be left out, advisory or not: that would read as the enum's first. */
        if (field->kind == FIELD_ENUM)
            raise_need(search, field_value_version(field, *(const uint8_t *)member), field);
        else if (field->kind == FIELD_RECORD)
            search_record(search, *(void *const *)member, advisory);
        else if (field->kind == FIELD_LIST || field->kind == FIELD_MAP)
            VEC_EACH (item, (const Records *)member)
                search_record(search, item, advisory);
    }
}

VersionNeed record_version_need_with(const void *record, const void *list, const void *item)
{
    Search search = {{.version = FIRST_CLUSTER_VERSION}, list};
    search_record(&search, record, false);
    if (item)
        search_record(&search, item, false);
    return search.need;
}

VersionNeed record_version_need(const void *record)
{
    return record_version_need_with(record, NULL, NULL);
}

const char *version_need_name(VersionNeed need)
{
    return text_or(need.field->file, text_or(need.field->json, "this request"));
}
