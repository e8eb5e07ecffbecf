/* JSON, TOML, base64 and hashes. */
#include <ctype.h>
#include <gnutls/crypto.h>
#include <math.h>

#include "lang/template/functions.h"

enum {
    PRETTY = 1,
    UNESCAPED = 2 /* leaves < > & as they are */
};

static Datum from_json(Run *run, json_t *json)
{
    if (json_is_string(json))
        return string_new(run, (Span){json_string_value(json), json_string_length(json)});
    if (json_is_number(json))
        return json_is_real(json) ? REAL(json_real_value(json)) : INTEGER(json_integer_value(json));
    if (json_is_boolean(json))
        return BOOLEAN(json_is_true(json));
    if (json_is_null(json) || !descend(run))
        return NIL;
    Datum result = json_is_array(json) ? list_new(run) : map_new(run, SHAPE_PLAIN);
    for (size_t at = 0; at < json_array_size(json) && spend(run, 1); at++)
        list_add(run, result, from_json(run, json_array_get(json, at)));
    for (void *at = json_object_iter(json); at && spend(run, 1); at = json_object_iter_next(json, at))
        map_set(run, result, string_from(run, json_object_iter_key(at)).text,
                from_json(run, json_object_iter_value(at)));
    run->depth--;
    return result;
}

/* The library descends before any limit here can stop it, and a worker's stack is modest. */
static bool is_shallow(Span text)
{
    int depth = 0;
    bool quoted = false;
    for (size_t at = 0; at < text.size && depth <= TEMPLATE_MAX_DEPTH; at++) {
        char byte = text.data[at];
        at += quoted && byte == '\\';
        quoted ^= byte == '"';
        depth += quoted ? 0 : (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    }
    return depth <= TEMPLATE_MAX_DEPTH;
}

Datum parse_json(Run *run, Span text, bool as_floats)
{
    if (!spend(run, text.size / 8))
        return NIL;
    if (!is_shallow(text))
        return fail(run, "the JSON is nested more than %d deep", TEMPLATE_MAX_DEPTH);
    json_error_t problem;
    AUTO_JSON json_t *json = json_loadb(
        text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL | (as_floats ? JSON_DECODE_INT_AS_REAL : 0), &problem);
    return json ? from_json(run, json)
                : fail(run, "the text is not JSON, at its line %d and column %d", problem.line, problem.column);
}

static void print_json_string(Run *run, Buf *out, Span text, int style)
{
    static const char special[] = "\b\f\n\r\t\\\"", letters[] = "bfnrt\\\"";
    AUTO_BUF Buf quoted = {0};
    buf_add_char(&quoted, '"');
    for (size_t at = 0; at < text.size;) {
        size_t from = at;
        uint32_t character = span_next(text, &at);
        const char *escape = character && character < 0x80 ? strchr(special, (int)character) : NULL;
        bool is_markup = character == '<' || character == '>' || character == '&';
        if (escape)
            buf_printf(&quoted, "\\%c", letters[escape - special]);
        else if (character < ' ' || (is_markup && !(style & UNESCAPED)) || character == 0x2028 || character == 0x2029 ||
                 (character == 0xfffd && at == from + 1))
            buf_printf(&quoted, "\\u%04x", character);
        else
            buf_add(&quoted, text.data + from, at - from);
    }
    buf_add_char(&quoted, '"');
    emit(run, out, span_of_buf(&quoted));
}

static void break_line(Run *run, Buf *out, int style, int level)
{
    emit_repeated(run, out, span_of("\n"), style & PRETTY);
    emit_repeated(run, out, span_of("  "), style & PRETTY ? level : 0);
}

static void print_json(Run *run, Buf *out, Datum value, int style, int level)
{
    if (value.kind == DATUM_STRING) {
        print_json_string(run, out, value.text, style);
    } else if (value.kind == DATUM_TIME) {
        print_time(run, out, value.integer, span_of("\"2006-01-02T15:04:05.999999999Z07:00\""));
    } else if (value.kind == DATUM_FLOAT) {
        if (!isfinite(value.real))
            fail(run, "JSON has no infinite numbers");
        spend(run, 10);
        print_real(out, value.real, -6, 21);
    } else if (value.kind == DATUM_NIL) {
        emit(run, out, span_of("null"));
    } else if (!is_collection(value)) {
        print_datum(run, out, value.kind == DATUM_DURATION ? INTEGER(value.integer) : value);
    } else if (descend(run)) {
        emit(run, out, span_of(value.kind == DATUM_MAP ? "{" : "["));
        EACH_ENTRY (entry, run, value) {
            emit(run, out, span_of(entry_at ? "," : ""));
            break_line(run, out, style, level + 1);
            if (value.kind == DATUM_MAP) {
                print_json_string(run, out, entry.key, style);
                emit(run, out, span_of(style & PRETTY ? ": " : ":"));
            }
            print_json(run, out, entry.value, style, level + 1);
        }
        break_line(run, out, count_of(value) ? style : 0, level);
        emit(run, out, span_of(value.kind == DATUM_MAP ? "}" : "]"));
        run->depth--;
    }
}

static Datum run_to_json(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    print_json(call->run, &out, call->arguments[0], call->variant, 0);
    return result_of(call, &out);
}

/* The variant is 'j' for JSON and 'y' for YAML. No text gives an empty map. */
static Datum run_parse(const Invocation *call)
{
    Span text = text_at(call, 0);
    return !text.size             ? map_new(call->run, SHAPE_PLAIN)
           : call->variant == 'j' ? parse_json(call->run, text, true)
                                  : parse_yaml(call->run, text);
}

static Datum run_to_yaml(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    print_yaml(call->run, &out, call->arguments[0]);
    return string_new(call->run, trim_space(span_of_buf(&out)));
}

static void print_toml_key(Run *run, Buf *out, Span key)
{
    bool is_bare = key.size > 0;
    for (size_t at = 0; at < key.size; at++)
        is_bare &= isalnum((unsigned char)key.data[at]) || key.data[at] == '_' || key.data[at] == '-';
    if (is_bare)
        emit(run, out, key);
    else
        print_json_string(run, out, key, UNESCAPED);
}

static void print_toml_value(Run *run, Buf *out, Datum value)
{
    if (value.kind == DATUM_NIL)
        fail(run, "TOML has no null");
    if (!is_collection(value)) {
        print_json(run, out, value, UNESCAPED, 0);
        emit(run, out,
             span_of(value.kind == DATUM_FLOAT && value.real == floor(value.real) && fabs(value.real) < 1e21 ? ".0"
                                                                                                             : ""));
    } else if (descend(run)) {
        emit(run, out, span_of(value.kind == DATUM_MAP ? "{" : "["));
        EACH_ENTRY (entry, run, value) {
            emit(run, out, span_of(entry_at ? ", " : ""));
            if (value.kind == DATUM_MAP) {
                print_toml_key(run, out, entry.key);
                emit(run, out, span_of(" = "));
            }
            print_toml_value(run, out, entry.value);
        }
        emit(run, out, span_of(value.kind == DATUM_MAP ? "}" : "]"));
        run->depth--;
    }
}

static void print_toml_table(Run *run, Buf *out, Datum table, Span path, int level)
{
    if (!descend(run))
        return;
    EACH_ENTRY (entry, run, table) {
        if (entry.value.kind == DATUM_MAP || entry.value.kind == DATUM_NIL)
            continue;
        emit_repeated(run, out, span_of("  "), level);
        print_toml_key(run, out, entry.key);
        emit(run, out, span_of(" = "));
        print_toml_value(run, out, entry.value);
        emit(run, out, span_of("\n"));
    }
    EACH_ENTRY (entry, run, table) {
        if (entry.value.kind != DATUM_MAP)
            continue;
        AUTO_BUF Buf inner = {0};
        emit(run, &inner, path);
        emit(run, &inner, span_of(level ? "." : ""));
        print_toml_key(run, &inner, entry.key);
        emit(run, out, span_of(level ? "" : "\n"));
        emit_repeated(run, out, span_of("  "), level);
        emit(run, out, span_of("["));
        emit(run, out, span_of_buf(&inner));
        emit(run, out, span_of("]\n"));
        print_toml_table(run, out, entry.value, span_of_buf(&inner), level + 1);
    }
    run->depth--;
}

static Datum run_to_toml(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    print_toml_table(call->run, &out, call->arguments[0], span_of(""), 0);
    return string_new(call->run, trim_space(span_of_buf(&out)));
}

static void swap_signs(Buf *text, const char *from, const char *to)
{
    for (size_t at = 0; at < text->size; at++)
        if (text->data[at] == from[0] || text->data[at] == from[1])
            text->data[at] = to[text->data[at] == from[1]];
}

/* In these two, the variant chooses the alphabet for URLs. */
static Datum run_encode(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    base64_encode(&out, text_at(call, 0).data, text_at(call, 0).size);
    if (call->variant)
        swap_signs(&out, "+/", "-_");
    return result_of(call, &out);
}

static Datum run_decode(const Invocation *call)
{
    Span given = text_at(call, 0);
    AUTO_BUF Buf text = {0}, out = {0};
    for (size_t at = 0; at < given.size; at++)
        if (given.data[at] != '\n' && given.data[at] != '\r')
            buf_add_char(&text, given.data[at]);
    if (call->variant)
        swap_signs(&text, "-_", "+/");
    AUTO_ERROR Error *error = base64_decode(&out, buf_text(&text), text.size);
    return error ? fail(call->run, "the text is not base64") : result_of(call, &out);
}

/* With two arguments, an HMAC of the first under the second. */
static Datum run_hash(const Invocation *call)
{
    Span text = text_at(call, 0), key = last_argument(call).text;
    gnutls_digest_algorithm_t algorithm = (gnutls_digest_algorithm_t)call->variant;
    uint8_t sum[64];
    int result = call->count > 1 ? gnutls_hmac_fast((gnutls_mac_algorithm_t)algorithm, key.data, key.size, text.data,
                                                    text.size, sum)
                                 : gnutls_hash_fast(algorithm, text.data, text.size, sum);
    if (result < 0)
        return fail(call->run, "%s", gnutls_strerror(result));
    AUTO_BUF Buf out = {0};
    hex_encode(&out, sum, gnutls_hash_get_len(algorithm));
    return result_of(call, &out);
}

const Function encoding_builtins[] = {
    {"toJSON +toJson +mustToJson", "a", run_to_json, 0},
    {"toJSONPretty +toPrettyJson +mustToPrettyJson", "a", run_to_json, PRETTY},
    {"toUnescapedJSON +toRawJson +mustToRawJson", "a", run_to_json, UNESCAPED},
    {"toUnescapedJSONPretty", "a", run_to_json, PRETTY | UNESCAPED},
    {"parseJSON +fromJson +mustFromJson", "s", run_parse, 'j'},
    {"parseYAML", "s", run_parse, 'y'},
    {"toYAML", "a", run_to_yaml, 0},
    {"toTOML", "m", run_to_toml, 0},
    {"base64Encode +b64enc", "s", run_encode, false},
    {"base64URLEncode", "s", run_encode, true},
    {"base64Decode +b64dec", "s", run_decode, false},
    {"base64URLDecode", "s", run_decode, true},
    {"md5sum", "s", run_hash, GNUTLS_DIG_MD5},
    {"+sha1sum", "s", run_hash, GNUTLS_DIG_SHA1},
    {"sha256Hex +sha256sum", "s", run_hash, GNUTLS_DIG_SHA256},
    {"+sha512sum", "s", run_hash, GNUTLS_DIG_SHA512},
    {"hmacSHA256Hex", "ss", run_hash, GNUTLS_DIG_SHA256},
    {0},
};
