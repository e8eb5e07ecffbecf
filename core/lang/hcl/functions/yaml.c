/* yamldecode() and yamlencode(), on libyaml's events. */
#include <ctype.h>
#include <time.h>
#include <yaml.h>

#include "base/data/hash.h"
#include "base/data/text.h"
#include "lang/hcl/functions.h"
#include "lang/hcl/number.h"

typedef struct {
    Call *call;
    yaml_parser_t parser;
    yaml_event_t event; /* the present one */
    Hash anchors;
} Reader;

static void reader_free(Reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    hash_free(&reader->anchors);
}

static void *reader_fail(Reader *reader, yaml_mark_t mark, const char *cause)
{
    return call_fail(reader->call, "line %zu, column %zu: %s", mark.line + 1, mark.column + 1, cause);
}

static bool advance(Reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return reader_fail(reader, reader->parser.problem_mark, text_or(reader->parser.problem, "not YAML"));
    return hcl_spend(reader->call->hcl, 10);
}

static bool is_one_of(const char *text, const char *spaced_words)
{
    AUTO_FREE char *word = xasprintf(" %.8s ", text);
    return !strchr(text, ' ') && strstr(spaced_words, word);
}

/* A date, with or without a time, in the form that the time functions take. NULL if it is none. */
static const HclValue *read_timestamp(Hcl *hcl, const char *text)
{
    struct tm parts = {0};
    const char *rest = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &parts) : NULL;
    if (rest && *rest)
        rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || (*rest && !text_equal(rest, "Z") && !(strchr("+-", *rest) && strlen(rest) == 6 && rest[3] == ':')))
        return NULL;
    char local[80];
    size_t size = strftime(local, sizeof local, "%FT%T", &parts);
    return hcl_text(hcl,
                    hcl_printf(hcl, "%.*s%s", (int)size, local, !*rest || text_equal(rest + 1, "00:00") ? "Z" : rest));
}

/* What a scalar without quotes means, or NULL if it is a string. */
static const HclValue *resolve_scalar(Hcl *hcl, const char *text)
{
    if (!*text || is_one_of(text, " ~ null Null NULL "))
        return &hcl_null;
    if (is_one_of(text, " true True TRUE yes Yes YES on On ON y Y "))
        return hcl_bool(true);
    if (is_one_of(text, " false False FALSE no No NO off Off OFF n N "))
        return hcl_bool(false);
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'o') && isxdigit((uint8_t)text[2]))
        return hcl_number_parse_whole(hcl, text + 2, text[1] == 'x' ? 16 : 8);
    const HclValue *number = hcl_number_parse(hcl, text, strlen(text));
    return number ? number : read_timestamp(hcl, text);
}

static const HclValue *read_scalar(Reader *reader)
{
    const yaml_event_t *event = &reader->event;
    const char *tag = (const char *)event->data.scalar.tag, *standard = text_after(tag, "tag:yaml.org,2002:");
    const HclValue *string =
        call_checked_string(reader->call, (const char *)event->data.scalar.value, event->data.scalar.length);
    if (tag && !standard)
        return reader_fail(reader, event->start_mark, "only the standard !! tags are known");
    bool is_text = tag ? is_one_of(standard, " str binary ") : event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    const HclValue *resolved = string && !is_text ? resolve_scalar(reader->call->hcl, string->text) : NULL;
    return resolved ? resolved : string;
}

static const HclValue *read_node(Reader *reader, int depth);

static bool add_pair(Reader *reader, HclValues *pairs, const HclValue *key, const HclValue *value)
{
    Call *call = reader->call;
    if (!(key = hcl_require(call->hcl, key, &hcl_string_type, call->expression->span, "a YAML key")))
        return false;
    if (!text_equal(key->text, "<<")) {
        vec_push(pairs, key);
        vec_push(pairs, value);
        return true;
    }
    if (!hcl_is_mapping(value))
        return reader_fail(reader, reader->event.start_mark, "<< merges one map");
    for (size_t i = 0; i < value->count && hcl_spend(call->hcl, 1); i++) {
        vec_push(pairs, value->keys[i]);
        vec_push(pairs, value->items[i]);
    }
    return true;
}

static const HclValue *read_collection(Reader *reader, int depth)
{
    Hcl *hcl = reader->call->hcl;
    bool is_map = reader->event.type == YAML_MAPPING_START_EVENT;
    AUTO_VEC HclValues items = {0};
    if (depth >= HCL_MAX_NESTING)
        return hcl_stop(hcl, hcl->at, "this YAML is nested deeper than the limit of %d levels", HCL_MAX_NESTING);
    while (advance(reader)) {
        if (reader->event.type == (is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT))
            return is_map ? hcl_mapping(hcl, HCL_OBJECT, &items)
                          : hcl_sequence(hcl, HCL_TUPLE, items.items, items.count);
        const HclValue *item = read_node(reader, depth + 1);
        const HclValue *value = item && is_map && advance(reader) ? read_node(reader, depth + 1) : NULL;
        if (item && !is_map)
            vec_push(&items, item);
        else if (!value || !add_pair(reader, &items, item, value))
            break;
    }
    return NULL;
}

static const HclValue *read_node(Reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT) {
        const HclValue *known = hash_get_text(&reader->anchors, (const char *)event->data.alias.anchor);
        return known ? known : reader_fail(reader, event->start_mark, "this alias has no finished anchor before it");
    }
    bool is_scalar = event->type == YAML_SCALAR_EVENT;
    AUTO_FREE char *anchor =
        xstrdup((const char *)(is_scalar                                 ? event->data.scalar.anchor
                               : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
                                                                         : event->data.sequence_start.anchor));
    const HclValue *value = is_scalar ? read_scalar(reader) : read_collection(reader, depth);
    if (anchor)
        hash_put_text(&reader->anchors, anchor, (void *)value);
    return value;
}

static bool advance_to(Reader *reader, yaml_event_type_t type)
{
    if (!advance(reader))
        return false;
    return reader->event.type == type ||
           reader_fail(reader, reader->event.start_mark, "the text must hold exactly one document");
}

static const HclValue *run_yamldecode(Call *call)
{
    CLEANUP(reader_free) Reader reader = {.call = call};
    if (!yaml_parser_initialize(&reader.parser))
        out_of_memory();
    yaml_parser_set_input_string(&reader.parser, (const uint8_t *)call_text(call, 0), call->arguments[0]->size);
    if (!hcl_spend(call->hcl, 100) || !advance_to(&reader, YAML_STREAM_START_EVENT) ||
        !advance_to(&reader, YAML_DOCUMENT_START_EVENT) || !advance(&reader))
        return NULL;
    const HclValue *value = read_node(&reader, 0);
    return value && advance_to(&reader, YAML_DOCUMENT_END_EVENT) && advance_to(&reader, YAML_STREAM_END_EVENT) ? value
                                                                                                               : NULL;
}

typedef struct {
    Hcl *hcl;
    yaml_emitter_t emitter;
    yaml_event_t event;
    Buf text;
} Writer;

static int add_output(void *context, unsigned char *bytes, size_t size)
{
    Writer *writer = context;
    buf_add(&writer->text, bytes, size);
    return hcl_value_may_grow_to(writer->hcl, writer->text.size);
}

/* Emits the writer's event, if making it went well. */
static bool emit(Writer *writer, int made)
{
    return made && yaml_emitter_emit(&writer->emitter, &writer->event) && hcl_spend(writer->hcl, 10);
}

static bool write_value(Writer *writer, const HclValue *value)
{
    yaml_event_t *event = &writer->event;
    if (!hcl_is_collection(value)) {
        AUTO_BUF Buf text = {0};
        yaml_scalar_style_t style = YAML_PLAIN_SCALAR_STYLE;
        if (value->kind == HCL_STRING) {
            hcl_spend(writer->hcl, value->size / 4);
            buf_add(&text, value->text, value->size);
            style = strchr(value->text, '\n') ? YAML_LITERAL_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
        } else {
            hcl_add_json(writer->hcl, &text, value);
        }
        return emit(writer, yaml_scalar_event_initialize(event, NULL, NULL, (const uint8_t *)buf_text(&text),
                                                         (int)text.size, 1, 1, style));
    }
    bool written = emit(
        writer, value->keys ? yaml_mapping_start_event_initialize(event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE)
                            : yaml_sequence_start_event_initialize(event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE));
    for (size_t i = 0; written && i < value->count; i++)
        written = (!value->keys || write_value(writer, value->keys[i])) && write_value(writer, value->items[i]);
    return written && emit(writer, value->keys ? yaml_mapping_end_event_initialize(event)
                                               : yaml_sequence_end_event_initialize(event));
}

static const HclValue *run_yamlencode(Call *call)
{
    const HclValue *value = call->arguments[0];
    Writer writer = {.hcl = call->hcl};
    if (!yaml_emitter_initialize(&writer.emitter))
        out_of_memory();
    yaml_emitter_set_output(&writer.emitter, add_output, &writer);
    yaml_emitter_set_unicode(&writer.emitter, 1);
    /* A bare number, bool or null is closed with "...", as other writers do it. */
    bool open_ended = !hcl_is_collection(value) && value->kind != HCL_STRING;
    bool written = emit(&writer, yaml_stream_start_event_initialize(&writer.event, YAML_UTF8_ENCODING)) &&
                   emit(&writer, yaml_document_start_event_initialize(&writer.event, NULL, NULL, NULL, 1)) &&
                   write_value(&writer, value) &&
                   emit(&writer, yaml_document_end_event_initialize(&writer.event, !open_ended));
    const HclValue *text = written ? hcl_buf_string(call->hcl, &writer.text)
                                   : call_fail(call, "%s", text_or_empty(writer.emitter.problem));
    yaml_emitter_delete(&writer.emitter);
    buf_free(&writer.text);
    return text;
}

const Function yaml_functions[] = {{"yamldecode", "s", run_yamldecode}, {"yamlencode", "?", run_yamlencode}, {0}};
