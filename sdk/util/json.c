/* JSON, by way of jansson. */
#include "orch/util/json.h"

json_t *orch_json_from_value(const OrchValue *value)
{
    if (!value)
        return NULL;
    if (value->type == ORCH_STRING)
        return json_string_nocheck(value->string);
    if (value->type == ORCH_FLOAT)
        return json_real(value->number);
    if (value->type == ORCH_NULL)
        return json_null();
    if (value->type != ORCH_LIST && value->type != ORCH_MAP)
        return value->type == ORCH_BOOL ? json_boolean(value->integer) : json_integer(value->integer);
    json_t *json = value->type == ORCH_LIST ? json_array() : json_object();
    ORCH_EACH (item, value) {
        if (value->type == ORCH_LIST)
            json_array_append_new(json, orch_json_from_value(item));
        else
            json_object_set_new(json, item->key, orch_json_from_value(item));
    }
    return json;
}

json_t *orch_json_at(const json_t *json, const char *path)
{
    size_t length = strcspn(path, ".");
    json_t *member = json_object_getn(json, path, length);
    return path[length] ? orch_json_at(member, path + length + 1) : member;
}

const char *orch_json_text(const json_t *json, const char *path)
{
    return json_string_value(orch_json_at(json, path)) ?: "";
}

json_t *orch_json_strings(const char *const *strings)
{
    json_t *array = json_array();
    for (; strings && *strings; strings++)
        json_array_append_new(array, json_string_nocheck(*strings));
    return array;
}
