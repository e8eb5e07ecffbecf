/* format() and formatlist(). */
#include <ctype.h>
#include <unigbrk.h>

#include "lang/hcl/functions.h"
#include "lang/hcl/number.h"

/* %[flags][width][.precision][[argument]]letter */
typedef struct {
    bool left, zeros, alternate;
    const char *positive_sign;
    int width, precision; /* -1 if not given */
    char letter;
} Verb;

static int read_count(const char **at)
{
    int count = isdigit((uint8_t) * *at) ? 0 : -1;
    for (; isdigit((uint8_t) * *at); ++*at)
        count = MIN(count * 10 + (**at - '0'), HCL_MAX_VALUE_BYTES + 1);
    return count;
}

/* After the %. Moves `argument` if the verb names one. */
static bool read_verb(const char **at, Verb *verb, size_t *argument)
{
    *verb = (Verb){.positive_sign = "", .precision = -1};
    for (; **at && strchr("-0#+ ", **at); ++*at) {
        verb->left |= **at == '-';
        verb->zeros |= **at == '0';
        verb->alternate |= **at == '#';
        if (**at == '+' || (**at == ' ' && !*verb->positive_sign))
            verb->positive_sign = **at == '+' ? "+" : " ";
    }
    verb->width = read_count(at);
    if (**at == '.') {
        ++*at;
        int precision = read_count(at);
        verb->precision = MAX(precision, 0);
    }
    if (**at == '[') {
        ++*at;
        int position = read_count(at);
        if (position < 1 || **at != ']')
            return false;
        ++*at;
        *argument = (size_t)position - 1;
    }
    verb->letter = **at;
    *at += verb->letter != '\0';
    return isalpha((uint8_t)verb->letter);
}

static void add_repeated(Buf *out, char byte, int64_t count)
{
    if (count <= 0)
        return;
    memset(buf_room(out, (size_t)count), byte, (size_t)count);
    buf_resize(out, out->size + (size_t)count);
}

/* Counts the characters of the text up to `most`, and sets `size` to their bytes. */
static int count_characters(const char *text, size_t *size, int most)
{
    if (most <= 0 || !*size)
        return 0;
    AUTO_FREE char *breaks = xmalloc(*size);
    u8_grapheme_breaks((const uint8_t *)text, *size, breaks);
    int count = 0;
    for (size_t at = 0; at < *size; at++) {
        if (breaks[at] && count == most)
            *size = at;
        else
            count += breaks[at];
    }
    return count;
}

static void add_padded_text(Buf *out, const Verb *verb, const Buf *text)
{
    size_t size = text->size;
    int missing = verb->width - count_characters(buf_text(text), &size, verb->width);
    char filler = verb->zeros ? '0' : ' ';
    add_repeated(out, filler, verb->left ? 0 : missing);
    buf_add(out, text->data, text->size);
    add_repeated(out, filler, verb->left ? missing : 0);
}

static void add_number(Hcl *hcl, Buf *out, const Verb *verb, const HclValue *number)
{
    AUTO_BUF Buf digits = {0};
    char style = (char)tolower((uint8_t)verb->letter);
    const char *prefix = "", *sign = hcl_number_sign(number) < 0 ? "-" : verb->positive_sign;
    int64_t zeros = 0;
    bool whole = strchr("dbox", style);
    if (whole) {
        hcl_spend(hcl, 100);
        hcl_number_add_digits(&digits, number, style == 'd' ? 10 : style == 'x' ? 16 : style == 'o' ? 8 : 2);
        if (verb->alternate && style != 'd')
            prefix = style == 'b' ? "0b" : style == 'o' ? "0" : verb->letter == 'x' ? "0x" : "0X";
        zeros = MAX(verb->precision - (int64_t)digits.size, 0);
    } else {
        hcl_number_add_real(hcl, &digits, number, style, verb->precision < 0 && style != 'g' ? 6 : verb->precision);
    }
    for (size_t i = 0; style != verb->letter && i < digits.size; i++)
        digits.data[i] = (char)toupper((uint8_t)digits.data[i]);

    int64_t missing = MAX(verb->width - zeros - (int64_t)(strlen(sign) + strlen(prefix) + digits.size), 0);
    bool zero_filled = verb->zeros && !verb->left && !(whole && verb->precision >= 0);
    add_repeated(out, ' ', verb->left || zero_filled ? 0 : missing);
    buf_printf(out, "%s%s", sign, prefix);
    add_repeated(out, '0', zeros + (zero_filled ? missing : 0));
    buf_add(out, digits.data, digits.size);
    add_repeated(out, ' ', verb->left ? missing : 0);
}

static bool add_text(Call *call, Buf *out, const Verb *verb, const HclValue *value)
{
    Hcl *hcl = call->hcl;
    AUTO_BUF Buf text = {0};
    if (verb->letter != 'v') {
        const HclType *type = verb->letter == 't' ? &hcl_bool_type : &hcl_string_type;
        if (!(value = hcl_require(hcl, value, type, call->expression->span, "a value for %s, %q or %t")))
            return false;
        if (value->kind == HCL_STRING && verb->precision > 0) {
            size_t size = value->size;
            hcl_spend(hcl, size / 2);
            count_characters(value->text, &size, verb->precision);
            value = hcl_string(hcl, value->text, size);
        }
    }
    if (verb->width > 0)
        hcl_spend(hcl, value->weight / 2);
    bool as_json = verb->letter == 'q' || (verb->letter == 'v' && verb->alternate);
    if (value->kind == HCL_STRING && !as_json)
        buf_add(&text, value->text, value->size);
    else if (value->kind == HCL_NUMBER && !as_json)
        add_number(hcl, &text, &(Verb){.positive_sign = "", .precision = -1, .letter = 'g'}, value);
    else
        hcl_add_json(hcl, &text, value);
    add_padded_text(out, verb, &text);
    return true;
}

static bool add_value(Call *call, Buf *out, const Verb *verb, const HclValue *value)
{
    size_t padding = (size_t)MAX(MAX(verb->width, verb->precision), 0);
    if (!hcl_value_may_grow_to(call->hcl, out->size + padding) || !hcl_spend(call->hcl, 1 + padding / 4))
        return false;
    if (strchr("vsqt", verb->letter))
        return add_text(call, out, verb, value);
    if (!strchr("dboxXeEfgG", verb->letter))
        return call_fail(call, "there is no verb %%%c", verb->letter);
    if (!(value =
              hcl_require(call->hcl, value, &hcl_number_type, call->expression->span, "a value for a numeric verb")))
        return false;
    if (strchr("dboxX", verb->letter) && !hcl_number_is_whole(value))
        return call_fail(call, "%%%c needs a whole number, not %g", verb->letter, hcl_number_to_double(value));
    add_number(call->hcl, out, verb, value);
    return true;
}

static const HclValue *format_values(Call *call, const HclValue *const *values, size_t count)
{
    AUTO_BUF Buf text = {0};
    size_t next = 0, used = 0;
    for (const char *at = call_text(call, 0); *at;) {
        if (*at != '%' || at[1] == '%') {
            buf_add_char(&text, *at);
            at += *at == '%' ? 2 : 1;
            continue;
        }
        Verb verb;
        const char *start = at++;
        if (!read_verb(&at, &verb, &next))
            return call_fail(call, "\"%.8s\" does not start a verb; write %%%% for a percent sign", start);
        if (next >= count)
            return call_fail(call, "the format needs %zu values, but has %zu", next + 1, count);
        if (!add_value(call, &text, &verb, values[next++]))
            return NULL;
        used = MAX(used, next);
    }
    if (used < count)
        return call_fail(call, "the format uses %zu values, but has %zu", used, count);
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_format(Call *call)
{
    return format_values(call, call->arguments + 1, call->count - 1);
}

static const HclValue *run_formatlist(Call *call)
{
    const HclValue *first_list = NULL;
    for (size_t i = 1; i < call->count; i++) {
        const HclValue *list = call->arguments[i];
        if (!hcl_is_sequence(list))
            continue;
        if (first_list && first_list->count != list->count)
            return call_fail(call, "the lists must have one length, not %zu and %zu", first_list->count, list->count);
        first_list = list;
    }
    AUTO_VEC HclValues results = {0};
    AUTO_VEC HclValues row = {0};
    for (size_t turn = 0; turn < (first_list ? first_list->count : 1); turn++) {
        row.count = 0;
        for (size_t i = 1; i < call->count; i++)
            vec_push(&row, hcl_is_sequence(call->arguments[i]) ? call->arguments[i]->items[turn] : call->arguments[i]);
        bool allowed = hcl_spend(call->hcl, call->count + call->arguments[0]->size / 16);
        const HclValue *text = allowed ? format_values(call, row.items, row.count) : NULL;
        if (!text)
            return NULL;
        vec_push(&results, text);
    }
    return hcl_sequence(call->hcl, HCL_LIST, results.items, results.count);
}

const Function format_functions[] = {{"format", "s?*", run_format}, {"formatlist", "s?*", run_formatlist}, {0}};
