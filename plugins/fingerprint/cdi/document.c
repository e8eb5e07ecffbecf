/* Builds jansson's values from libyaml's events. */
#include "document.h"

#include <yaml.h>

#include "orch/util/text.h"

enum {
    DEEPEST = 32,
    /* An alias costs nothing to read, and all of its values to use. */
    MOST_VALUES = 1 << 20,
};

typedef struct {
    OrchCall *call;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* each is [value, the number of values in it] */
    json_int_t values;
} Reader;

static json_t *refuse(Reader *reader, const char *problem)
{
    orch_fail(reader->call, ORCH_INVALID, "line %zu: %s", reader->event.start_mark.line + 1, problem);
    return NULL;
}

static bool next_event(Reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ||
           orch_fail(reader->call, ORCH_INVALID, "line %zu: %s", reader->parser.problem_mark.line + 1,
                     reader->parser.problem ?: "it is not YAML");
}

static json_t *read_value(Reader *reader, int depth);

static json_t *read_scalar(Reader *reader)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    if (reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && (!*text || orch_has_word("~ null", " ", text)))
        return json_null();
    json_t *string = strlen(text) == reader->event.data.scalar.length ? json_string(text) : NULL;
    return string ?: refuse(reader, "a text has a character that is not allowed");
}

static json_t *read_list(Reader *reader, int depth)
{
    json_auto_t *list = json_array();
    while (next_event(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return json_incref(list);
        if (json_array_append_new(list, read_value(reader, depth + 1)) != 0)
            break;
    }
    return NULL;
}

static json_t *read_map(Reader *reader, int depth)
{
    json_auto_t *map = json_object();
    while (next_event(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return json_incref(map);
        json_auto_t *key = read_value(reader, depth + 1);
        if (key && !json_is_string(key))
            return refuse(reader, "a key must be a text");
        json_auto_t *value = key && next_event(reader) ? read_value(reader, depth + 1) : NULL;
        if (!value)
            break;
        if (orch_equal(json_string_value(key), "<<"))
            json_object_update_missing(map, value);
        else
            json_object_set(map, json_string_value(key), value);
    }
    return NULL;
}

static json_t *read_alias(Reader *reader)
{
    const json_t *known = json_object_get(reader->anchors, (const char *)reader->event.data.alias.anchor);
    reader->values += json_integer_value(json_array_get(known, 1));
    return known ? json_incref(json_array_get(known, 0)) : refuse(reader, "an alias has no anchor before it");
}

/* Reads the value that begins with the current event. */
static json_t *read_value(Reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    json_int_t before = reader->values++;
    if (depth > DEEPEST || before > MOST_VALUES)
        return refuse(reader, depth > DEEPEST ? "it is nested too deeply" : "it has too many values");
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader);
    bool is_scalar = event->type == YAML_SCALAR_EVENT, is_list = event->type == YAML_SEQUENCE_START_EVENT;
    if (!is_scalar && !is_list && event->type != YAML_MAPPING_START_EVENT)
        return refuse(reader, "it is empty");
    const yaml_char_t *given = is_scalar ? event->data.scalar.anchor
                               : is_list ? event->data.sequence_start.anchor
                                         : event->data.mapping_start.anchor;
    ORCH_AUTO_FREE char *anchor = given ? orch_format("%s", (const char *)given) : NULL;
    json_t *value = is_scalar ? read_scalar(reader) : is_list ? read_list(reader, depth) : read_map(reader, depth);
    if (value && anchor)
        json_object_set_new(reader->anchors, anchor, json_pack("[OI]", value, reader->values - before));
    return value;
}

static json_t *parse_yaml(OrchCall *call, const char *text, size_t size)
{
    json_auto_t *anchors = json_object();
    Reader reader = {.call = call, .anchors = anchors};
    if (!yaml_parser_initialize(&reader.parser))
        abort();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
    bool is_read;
    do
        is_read = next_event(&reader);
    while (is_read && (reader.event.type == YAML_STREAM_START_EVENT || reader.event.type == YAML_DOCUMENT_START_EVENT));
    json_t *root = is_read ? read_value(&reader, 0) : NULL;
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}

json_t *document_parse(OrchCall *call, const char *text, size_t size, bool is_json)
{
    if (!is_json)
        return parse_yaml(call, text, size);
    json_error_t error;
    json_t *root = json_loadb(text, size, 0, &error);
    if (!root)
        orch_fail(call, ORCH_INVALID, "line %d: %s", error.line, error.text);
    return root;
}
