/* Values as text, as Go's fmt writes them. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unictype.h>

#include "lang/template/functions.h"

enum {
    WIDEST = 1000000
};

typedef struct {
    bool left, plus, space, zero, sharp;
    int width, precision; /* the latter is -1 if not given */
    char verb;
} Directive;

void print_real(Buf *out, double real, int lowest, int highest)
{
    if (!isfinite(real)) {
        buf_add_text(out, isnan(real) ? "NaN" : real > 0 ? "+Inf" : "-Inf");
        return;
    }
    char text[32];
    int decimals = 0;
    while (snprintf(text, sizeof text, "%.*e", decimals, real), strtod(text, NULL) != real)
        decimals++;
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < lowest || exponent >= highest)
        buf_add_text(out, text);
    else
        buf_printf(out, "%.*f", MAX(decimals - exponent, 0), real);
}

void print_quoted(Run *run, Buf *out, Span text)
{
    static const char special[] = "\a\b\f\n\r\t\v\\\"", letters[] = "abfnrtv\\\"";
    AUTO_BUF Buf quoted = {0};
    buf_add_char(&quoted, '"');
    for (size_t at = 0; at < text.size;) {
        size_t from = at;
        uint32_t character = span_next(text, &at);
        const char *escape = character && character < 0x80 ? strchr(special, (int)character) : NULL;
        if (escape)
            buf_printf(&quoted, "\\%c", letters[escape - special]);
        else if (at == from + 1 && !isprint((unsigned char)text.data[from]))
            buf_printf(&quoted, "\\x%02x", (uint8_t)text.data[from]);
        else if (!uc_is_print(character))
            buf_printf(&quoted, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
        else
            buf_add(&quoted, text.data + from, at - from);
    }
    buf_add_char(&quoted, '"');
    emit(run, out, span_of_buf(&quoted));
}

static const char *go_type_name(Datum value)
{
    static const char *const names[] = {
        "<nil>",     "bool",         "int", "float64", "string", "[]interface {}", "map[string]interface {}",
        "time.Time", "time.Duration"};
    return names[value.kind];
}

static void print_formatted(Run *run, Buf *out, const Directive *directive, Datum value);

static void print_collection(Run *run, Buf *out, const Directive *directive, Datum value)
{
    if (!descend(run))
        return;
    bool is_struct = value.collection->shape == SHAPE_STRUCT, has_keys = value.kind == DATUM_MAP && !is_struct;
    emit(run, out, span_of(is_struct ? "{" : has_keys ? "map[" : "["));
    EACH_ENTRY (entry, run, value) {
        emit(run, out, span_of(entry_at ? " " : ""));
        if (has_keys) {
            print_formatted(run, out, directive, (Datum){.kind = DATUM_STRING, .text = entry.key});
            emit(run, out, span_of(":"));
        }
        print_formatted(run, out, directive, entry.value);
    }
    emit(run, out, span_of(is_struct ? "}" : "]"));
    run->depth--;
}

static void add_sign(Buf *out, const Directive *directive, bool negative)
{
    buf_add_text(out, negative ? "-" : directive->plus && directive->verb != 'v' ? "+" : directive->space ? " " : "");
}

/* Each of these returns whether the verb suits the value. */
static bool format_integer(Run *run, Buf *out, const Directive *directive, int64_t number)
{
    char verb = directive->verb;
    if (verb == 'c' || verb == 'q') {
        buf_add_text(out, verb == 'q' ? "'" : "");
        add_character(out, number < 0 || number > 0x10ffff ? 0xfffd : (uint32_t)number);
        buf_add_text(out, verb == 'q' ? "'" : "");
        return true;
    }
    if (!strchr("vdboxXU", verb))
        return false;
    unsigned base = verb == 'b' ? 2 : verb == 'o' ? 8 : verb == 'v' || verb == 'd' ? 10 : 16;
    char digits[64], *first = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--first = (isupper(verb) ? "0123456789ABCDEF" : "0123456789abcdef")[rest % base];
    while (rest /= base);
    add_sign(out, directive, number < 0);
    if (verb == 'U')
        buf_add_text(out, "U+");
    else if (directive->sharp && base != 10)
        buf_add(out, (char[]){'0', verb}, base == 8 ? 1 : 2);
    ptrdiff_t length = digits + sizeof digits - first;
    emit_repeated(run, out, span_of("0"), (verb == 'U' ? 4 : directive->precision) - length);
    buf_add(out, first, (size_t)length);
    return true;
}

static bool format_real(Buf *out, const Directive *directive, double real)
{
    char verb = (char)tolower(directive->verb);
    if (!strchr("vefg", verb))
        return false;
    int precision = directive->precision < 0 ? 6 : directive->precision;
    if (isfinite(real)) {
        add_sign(out, directive, signbit(real));
        real = fabs(real);
    }
    if (!isfinite(real) || (directive->precision < 0 && verb != 'e' && verb != 'f'))
        print_real(out, real, -4, 6);
    else
        buf_printf(out, verb == 'e' ? "%.*e" : verb == 'f' ? "%.*f" : "%.*g", precision, real);
    char *exponent = strchr(out->data, 'e');
    if (exponent && verb != directive->verb)
        *exponent = 'E';
    return true;
}

static bool format_string(Run *run, Buf *out, const Directive *directive, Span text)
{
    if (directive->precision >= 0) {
        size_t end = 0;
        for (int kept = 0; kept < directive->precision && end < text.size; kept++)
            span_next(text, &end);
        text.size = end;
    }
    if (directive->verb == 'q' || (directive->verb == 'v' && directive->sharp))
        print_quoted(run, out, text);
    else if (directive->verb == 'x' || directive->verb == 'X')
        for (size_t at = 0; at < text.size && spend(run, 1); at++)
            buf_printf(out, directive->verb == 'x' ? "%02x" : "%02X", (uint8_t)text.data[at]);
    else if (directive->verb == 's' || directive->verb == 'v')
        buf_add(out, text.data, text.size);
    else
        return false;
    return true;
}

static bool format_scalar(Run *run, Buf *out, const Directive *directive, Datum value)
{
    char verb = directive->verb;
    switch (value.kind) {
    case DATUM_NIL:
        buf_add_text(out, "<nil>");
        return verb == 'v';
    case DATUM_BOOL:
        buf_add_text(out, value.boolean ? "true" : "false");
        return verb == 'v' || verb == 't';
    case DATUM_FLOAT:
        spend(run, 10);
        return format_real(out, directive, value.real);
    case DATUM_STRING:
        return format_string(run, out, directive, value.text);
    case DATUM_TIME:
        print_time(run, out, value.integer, span_of("2006-01-02 15:04:05.999999999 -0700 MST"));
        return verb == 'v' || verb == 's';
    default:
        if (value.kind == DATUM_DURATION && strchr("vsq", verb))
            return format_string(run, out, directive, span_of(duration_format(value.integer).text));
        return format_integer(run, out, directive, value.integer);
    }
}

static void emit_padded(Run *run, Buf *out, const Directive *directive, Span text, bool has_sign)
{
    int64_t padding = directive->width;
    for (size_t at = 0; at < text.size && padding > 0; padding--)
        span_next(text, &at);
    size_t sign = directive->zero && has_sign && text.size && strchr("+- ", text.data[0]);
    emit(run, out, (Span){text.data, sign});
    emit_repeated(run, out, span_of(directive->zero ? "0" : " "), directive->left ? 0 : padding);
    emit(run, out, (Span){text.data + sign, text.size - sign});
    emit_repeated(run, out, span_of(" "), directive->left ? padding : 0);
}

static void print_formatted(Run *run, Buf *out, const Directive *directive, Datum value)
{
    AUTO_BUF Buf text = {0};
    if (directive->verb == 'T') {
        emit_padded(run, out, directive, span_of(go_type_name(value)), false);
    } else if (value.kind == DATUM_MAP && value.collection->shape == SHAPE_METADATA &&
               map_get(value, "Path").kind == DATUM_STRING) {
        print_formatted(run, out, directive, map_get(value, "Path"));
    } else if (is_collection(value)) {
        print_collection(run, out, directive, value);
    } else if (format_scalar(run, &text, directive, value)) {
        emit_padded(run, out, directive, span_of_buf(&text), is_number(value));
    } else {
        buf_printf(out, "%%!%c(", directive->verb);
        if (value.kind != DATUM_NIL)
            buf_printf(out, "%s=", go_type_name(value));
        print_datum(run, out, value);
        emit(run, out, span_of(")"));
    }
}

void print_datum(Run *run, Buf *out, Datum value)
{
    if (value.kind == DATUM_STRING)
        emit(run, out, value.text);
    else if (value.kind == DATUM_INT && out->size < TEMPLATE_MAX_BYTES / 2)
        buf_add_int(out, value.integer);
    else
        print_formatted(run, out, &(Directive){.precision = -1, .verb = 'v'}, value);
}

Datum to_string(Run *run, Datum value)
{
    if (value.kind == DATUM_STRING)
        return (Datum){.kind = DATUM_STRING, .text = value.text};
    AUTO_BUF Buf text = {0};
    if (value.kind != DATUM_NIL)
        print_datum(run, &text, value);
    return string_new(run, span_of_buf(&text));
}

typedef struct {
    const Invocation *call;
    const char *at;
    size_t next; /* argument */
    bool reordered;
} Format;

static int read_digits(Format *format)
{
    int number = 0;
    for (; isdigit((unsigned char)*format->at); format->at++)
        number = MIN(number * 10 + (*format->at - '0'), WIDEST);
    return number;
}

static void read_position(Format *format)
{
    if (*format->at != '[')
        return;
    format->at++;
    int position = read_digits(format);
    format->next = position ? (size_t)position : format->call->count;
    format->at += *format->at == ']';
    format->reordered = true;
}

static int read_size(Format *format)
{
    read_position(format);
    if (*format->at != '*')
        return read_digits(format);
    format->at++;
    int64_t size = format->next < format->call->count ? to_integer(format->call->arguments[format->next++]) : 0;
    return (int)MAX(MIN(size, WIDEST), -WIDEST);
}

static Directive read_directive(Format *format)
{
    size_t flags = strspn(format->at, "-+ 0#");
    Directive directive = {memchr(format->at, '-', flags), memchr(format->at, '+', flags),
                           memchr(format->at, ' ', flags), memchr(format->at, '0', flags),
                           memchr(format->at, '#', flags), .precision = -1};
    format->at += flags;
    int width = read_size(format);
    directive.left |= width < 0;
    directive.width = abs(width);
    if (*format->at == '.') {
        format->at++;
        directive.precision = read_size(format);
    }
    read_position(format);
    directive.verb = *format->at;
    format->at += *format->at != '\0';
    return directive;
}

static Datum run_printf(const Invocation *call)
{
    Run *run = call->run;
    AUTO_BUF Buf out = {0};
    Format format = {call, text_at(call, 0).data, .next = 1};
    while (*format.at && spend(run, 1)) {
        size_t plain = strcspn(format.at, "%");
        emit(run, &out, (Span){format.at, plain});
        format.at += MAX(plain, 1);
        if (plain)
            continue;
        Directive directive = read_directive(&format);
        if (!directive.verb || directive.verb == '%')
            buf_add_text(&out, directive.verb ? "%" : "%!(NOVERB)");
        else if (format.next >= call->count)
            buf_printf(&out, "%%!%c(%s)", directive.verb, format.reordered ? "BADINDEX" : "MISSING");
        else
            print_formatted(run, &out, &directive, call->arguments[format.next++]);
    }
    for (size_t at = format.next; !format.reordered && at < call->count; at++) {
        buf_printf(&out, "%s%s=", at == format.next ? "%!(EXTRA " : ", ", go_type_name(call->arguments[at]));
        print_datum(run, &out, call->arguments[at]);
        buf_add_text(&out, at + 1 == call->count ? ")" : "");
    }
    return result_of(call, &out);
}

static void print_all(const Invocation *call, Buf *out, bool as_line)
{
    for (size_t at = 0; at < call->count; at++) {
        if (at &&
            (as_line || (call->arguments[at].kind != DATUM_STRING && call->arguments[at - 1].kind != DATUM_STRING)))
            buf_add_char(out, ' ');
        print_datum(call->run, out, call->arguments[at]);
    }
    buf_add_text(out, as_line ? "\n" : "");
}

static Datum run_print(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    print_all(call, &out, call->variant);
    return result_of(call, &out);
}

static void escape_html(Buf *out, uint8_t byte)
{
    static const char special[] = "\"'&<>";
    static const char *const entities[] = {"&#34;", "&#39;", "&amp;", "&lt;", "&gt;", "\xef\xbf\xbd"};
    const char *found = strchr(special, byte);
    if (found)
        buf_add_text(out, entities[found - special]);
    else
        buf_add_char(out, (char)byte);
}

static void escape_js(Buf *out, uint8_t byte)
{
    if (byte < ' ' || strchr("<>&=", byte))
        buf_printf(out, "\\u%04X", byte);
    else
        buf_printf(out, "%s%c", strchr("\\'\"", byte) ? "\\" : "", byte);
}

static void escape_query(Buf *out, uint8_t byte)
{
    if (isalnum(byte) || (byte && strchr("-_.~ ", byte)))
        buf_add_char(out, (char)(byte == ' ' ? '+' : byte));
    else
        buf_printf(out, "%%%02X", byte);
}

static Datum run_escape(const Invocation *call)
{
    static void (*const escapes[])(Buf *, uint8_t) = {escape_html, escape_js, escape_query};
    AUTO_BUF Buf text = {0}, out = {0};
    print_all(call, &text, false);
    for (size_t at = 0; at < text.size && spend(call->run, 1); at++)
        escapes[call->variant](&out, (uint8_t)text.data[at]);
    return result_of(call, &out);
}

static Datum run_kind(const Invocation *call)
{
    static const char *const kinds[] = {"invalid", "bool", "int",    "float64", "string",
                                        "slice",   "map",  "struct", "int64"};
    const char *name = call->variant ? go_type_name(last_argument(call)) : kinds[last_argument(call).kind];
    return call->count > 1 ? BOOLEAN(text_equal(text_at(call, 0).data, name)) : string_from(call->run, name);
}

const Function print_builtins[] = {
    {"printf", "sa*", run_printf, 0},
    {"print", "a*", run_print, false},
    {"println", "a*", run_print, true},
    {"html", "a*", run_escape, 0},
    {"js", "a*", run_escape, 1},
    {"urlquery", "a*", run_escape, 2},
    {"+kindOf", "a", run_kind, false},
    {"+kindIs", "sa", run_kind, false},
    {"+typeOf", "a", run_kind, true},
    {"+typeIs", "sa", run_kind, true},
    {0},
};
