/* Writes JSON straight into a buffer. */
#include "base/data/json_writer.h"

#include <math.h>
#include <stdio.h>

#include "base/data/text.h"

static void break_line(JsonWriter *json)
{
    if (json->pretty)
        buf_printf(json->out, "\n%*s", json->depth * 4, "");
}

static void begin_item(JsonWriter *json)
{
    if (!json->after_key && json->depth) {
        if (json->has_items)
            buf_add_char(json->out, ',');
        break_line(json);
    }
    json->after_key = false;
    json->has_items = true;
}

static void begin_nest(JsonWriter *json, char bracket)
{
    begin_item(json);
    buf_add_char(json->out, bracket);
    json->depth++;
    json->has_items = false;
}

static void end_nest(JsonWriter *json, char bracket)
{
    json->depth--;
    if (json->has_items)
        break_line(json);
    buf_add_char(json->out, bracket);
    json->has_items = true;
}

void json_begin_object(JsonWriter *json)
{
    begin_nest(json, '{');
}

void json_end_object(JsonWriter *json)
{
    end_nest(json, '}');
}

void json_begin_array(JsonWriter *json)
{
    begin_nest(json, '[');
}

void json_end_array(JsonWriter *json)
{
    end_nest(json, ']');
}

void json_write_key(JsonWriter *json, const char *key)
{
    json_write_string(json, key);
    buf_add(json->out, ": ", json->pretty ? 2 : 1);
    json->after_key = true;
}

static void write_word(JsonWriter *json, const char *word)
{
    begin_item(json);
    buf_add_text(json->out, word);
}

void json_write_null(JsonWriter *json)
{
    write_word(json, "null");
}

void json_write_bool(JsonWriter *json, bool value)
{
    write_word(json, value ? "true" : "false");
}

void json_write_int(JsonWriter *json, int64_t value)
{
    begin_item(json);
    buf_add_int(json->out, value);
}

void json_write_float(JsonWriter *json, double value)
{
    char digits[32] = "null";
    /* The fewest digits that read back as the same number. */
    for (int precision = 15; precision <= 17 && isfinite(value); precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    write_word(json, digits);
}

static void add_escape(Buf *out, unsigned char byte)
{
    if (byte == '"' || byte == '\\')
        buf_printf(out, "\\%c", byte);
    else if (byte == '\n' || byte == '\t')
        buf_add_text(out, byte == '\n' ? "\\n" : "\\t");
    else
        buf_printf(out, "\\u%04x", byte < 0x80 ? byte : 0xfffdU);
}

void json_write_sized_string(JsonWriter *json, const char *text, size_t size)
{
    write_word(json, "\"");
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        unsigned char byte = (unsigned char)text[at];
        size_t plain = byte >= 0x80 ? utf8_length(text + at, size - at) : byte >= 0x20 && byte != '"' && byte != '\\';
        if (plain) {
            at += plain;
            continue;
        }
        buf_add(json->out, text + written, at - written);
        add_escape(json->out, byte);
        written = ++at;
    }
    if (size)
        buf_add(json->out, text + written, size - written);
    buf_add_char(json->out, '"');
}

void json_write_string(JsonWriter *json, const char *text)
{
    json_write_sized_string(json, text, text ? strlen(text) : 0);
}

void json_write_base64(JsonWriter *json, const void *data, size_t size)
{
    write_word(json, "\"");
    base64_encode(json->out, data, size);
    buf_add_char(json->out, '"');
}

void json_put_bool(JsonWriter *json, const char *key, bool value)
{
    json_write_key(json, key);
    json_write_bool(json, value);
}

void json_put_int(JsonWriter *json, const char *key, int64_t value)
{
    json_write_key(json, key);
    json_write_int(json, value);
}

void json_put_float(JsonWriter *json, const char *key, double value)
{
    json_write_key(json, key);
    json_write_float(json, value);
}

void json_put_string(JsonWriter *json, const char *key, const char *text)
{
    json_write_key(json, key);
    json_write_string(json, text);
}

void json_put_object(JsonWriter *json, const char *key)
{
    json_write_key(json, key);
    json_begin_object(json);
}

void json_put_array(JsonWriter *json, const char *key)
{
    json_write_key(json, key);
    json_begin_array(json);
}
