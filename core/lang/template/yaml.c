/* Values to and from YAML. */
#include <ctype.h>
#include <math.h>
#include <strings.h>
#include <yaml.h>

#include "lang/template/functions.h"

typedef struct {
    Run *run;
    yaml_parser_t parser;
    yaml_event_t event;
    Datum anchors;
} Reader;

/* What a scalar without quotes stands for. */
static Datum resolve(Datum plain)
{
    static const char *const words[] = {"true", "yes", "on", "y", "false", "no", "off", "n"};
    const char *text = plain.text.data;
    if (!*text || text_equal(text, "~") || strcasecmp(text, "null") == 0)
        return NIL;
    for (size_t at = 0; at < COUNT_OF(words); at++)
        if (strcasecmp(text, words[at]) == 0)
            return BOOLEAN(at < COUNT_OF(words) / 2);
    if (!isdigit((unsigned char)text[strspn(text, "+-.")]))
        return plain;
    char *end;
    int64_t whole = strtoll(text, &end, 0);
    if (!*end && whole != INT64_MAX && whole != INT64_MIN)
        return INTEGER(whole);
    double real = strtod(text, &end);
    return *end || !isfinite(real) ? plain : REAL(real);
}

static bool advance(Reader *reader)
{
    yaml_event_delete(&reader->event);
    if (spend(reader->run, 8) && !yaml_parser_parse(&reader->parser, &reader->event))
        fail(reader->run, "the text is not YAML, at its line %zu: %s", reader->parser.problem_mark.line + 1,
             text_or_empty(reader->parser.problem));
    return !reader->run->error;
}

static Datum read_node(Reader *reader);

static void read_pair(Reader *reader, Datum map)
{
    Run *run = reader->run;
    Span key = to_string(run, read_node(reader)).text;
    Datum value = advance(reader) ? read_node(reader) : NIL;
    if (!text_equal(key.data, "<<") || value.kind != DATUM_MAP) {
        map_set(run, map, key, value);
        return;
    }
    EACH_ENTRY (entry, run, value)
        if (!map_find(map, entry.key))
            map_set(run, map, entry.key, entry.value);
}

/* Starts at the node's first event, and stops at its last. */
static Datum read_node(Reader *reader)
{
    Run *run = reader->run;
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT) {
        const Datum *named = map_find(reader->anchors, span_of((const char *)event->data.alias.anchor));
        return named ? *named : fail(run, "the YAML names an anchor that it lacks");
    }
    if (!descend(run))
        return NIL;
    Datum value = NIL, anchor = NIL;
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = string_from(run, (const char *)event->data.scalar.anchor);
        value = string_new(run, (Span){(const char *)event->data.scalar.value, event->data.scalar.length});
        value = event->data.scalar.plain_implicit ? resolve(value) : value;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = string_from(run, (const char *)event->data.sequence_start.anchor);
        for (value = list_new(run); advance(reader) && event->type != YAML_SEQUENCE_END_EVENT;)
            list_add(run, value, read_node(reader));
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        anchor = string_from(run, (const char *)event->data.mapping_start.anchor);
        for (value = map_new(run, SHAPE_PLAIN); advance(reader) && event->type != YAML_MAPPING_END_EVENT;)
            read_pair(reader, value);
    }
    if (is_true(anchor))
        map_set(run, reader->anchors, anchor.text, value);
    run->depth--;
    return value;
}

Datum parse_yaml(Run *run, Span text)
{
    /* The library looks ahead at a cost that grows with the square of the depth of brackets. */
    int64_t depth = 0;
    for (size_t at = 0; at < text.size && spend(run, (size_t)depth / 8); at++)
        depth = MAX(depth + !!memchr("[{", text.data[at], 2) - !!memchr("]}", text.data[at], 2), 0);
    Reader reader = {.run = run, .anchors = map_new(run, SHAPE_PLAIN)};
    if (!yaml_parser_initialize(&reader.parser))
        out_of_memory();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.data, text.size);
    while (advance(&reader) && reader.event.type == YAML_STREAM_START_EVENT)
        continue;
    Datum value = reader.event.type == YAML_DOCUMENT_START_EVENT && advance(&reader) ? read_node(&reader) : NIL;
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return value;
}

typedef struct {
    Run *run;
    Buf *out;
    yaml_emitter_t emitter;
    yaml_event_t event;
} Writer;

static int add_output(void *context, unsigned char *bytes, size_t size)
{
    Writer *writer = context;
    emit(writer->run, writer->out, (Span){(const char *)bytes, size});
    return 1;
}

/* `made` is the result of making the writer's event. */
static void send_event(Writer *writer, int made)
{
    if (made && !spend(writer->run, 8))
        yaml_event_delete(&writer->event);
    else if (!made || !yaml_emitter_emit(&writer->emitter, &writer->event))
        fail(writer->run, "the value cannot be written as YAML, which must be UTF-8");
}

static void write_node(Writer *writer, Datum value)
{
    Run *run = writer->run;
    yaml_event_t *event = &writer->event;
    if (!is_collection(value)) {
        Span text = value.kind == DATUM_NIL ? span_of("null") : to_string(run, value).text;
        yaml_scalar_style_t style = value.kind != DATUM_STRING            ? YAML_PLAIN_SCALAR_STYLE
                                    : strchr(text.data, '\n')             ? YAML_LITERAL_SCALAR_STYLE
                                    : resolve(value).kind != DATUM_STRING ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                                          : YAML_PLAIN_SCALAR_STYLE;
        send_event(writer, yaml_scalar_event_initialize(event, NULL, NULL, (const yaml_char_t *)text.data,
                                                        (int)text.size, 1, 1, style));
    } else if (descend(run)) {
        bool is_map = value.kind == DATUM_MAP;
        send_event(writer, is_map
                               ? yaml_mapping_start_event_initialize(event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE)
                               : yaml_sequence_start_event_initialize(event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE));
        EACH_ENTRY (entry, run, value) {
            if (is_map)
                write_node(writer, (Datum){.kind = DATUM_STRING, .text = entry.key});
            write_node(writer, entry.value);
        }
        send_event(writer, (is_map ? yaml_mapping_end_event_initialize : yaml_sequence_end_event_initialize)(event));
        run->depth--;
    }
}

void print_yaml(Run *run, Buf *out, Datum value)
{
    Writer writer = {.run = run, .out = out};
    if (!yaml_emitter_initialize(&writer.emitter))
        out_of_memory();
    yaml_emitter_set_output(&writer.emitter, add_output, &writer);
    yaml_emitter_set_unicode(&writer.emitter, 1);
    send_event(&writer, yaml_stream_start_event_initialize(&writer.event, YAML_UTF8_ENCODING));
    send_event(&writer, yaml_document_start_event_initialize(&writer.event, NULL, NULL, NULL, 1));
    write_node(&writer, value);
    send_event(&writer, yaml_document_end_event_initialize(&writer.event, 1));
    yaml_emitter_delete(&writer.emitter);
}
