/* Functions on strings. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <unicase.h>
#include <unictype.h>
#include <unigbrk.h>
#include <unistr.h>

#include "base/data/text.h"
#include "lang/hcl/functions.h"

static const char *next_character(const char *text, ucs4_t *character)
{
    return text + MAX(u8_strmbtouc(character, (const uint8_t *)text), 1);
}

static const HclValue *string_between(Call *call, const char *from, const char *to)
{
    return hcl_string(call->hcl, from, (size_t)(to - from));
}

static bool separates_words(ucs4_t character)
{
    return character < 0x80 ? !isalnum((int)character) && character != '_' : uc_is_property_white_space(character);
}

/* Character by character, so that ß stays ß. */
static const HclValue *run_change_case(Call *call)
{
    AUTO_BUF Buf text = {0};
    bool title = call_is(call, "title");
    ucs4_t (*change)(ucs4_t) = title ? uc_totitle : call_is(call, "upper") ? uc_toupper : uc_tolower;
    ucs4_t character, previous = ' ';
    hcl_spend(call->hcl, call->arguments[0]->size / 4);
    for (const char *at = call_text(call, 0); *at; previous = character) {
        at = next_character(at, &character);
        uint8_t bytes[6];
        int size = u8_uctomb(bytes, !title || separates_words(previous) ? change(character) : character, sizeof bytes);
        buf_add(&text, bytes, (size_t)MAX(size, 0));
    }
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_chomp(Call *call)
{
    const char *text = call_text(call, 0), *end = text + call->arguments[0]->size;
    while (end > text && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    return string_between(call, text, end);
}

/* trim, and with no second argument trimspace. */
static const HclValue *run_trim(Call *call)
{
    const char *first = NULL, *end = NULL;
    const HclValue *unwanted = call->count > 1 ? call->arguments[1] : NULL;
    ucs4_t character;
    for (const char *at = call_text(call, 0), *next; *at; at = next) {
        next = next_character(at, &character);
        if (unwanted && !hcl_spend(call->hcl, unwanted->size / 64))
            return NULL;
        if (unwanted ? !u8_strchr((const uint8_t *)unwanted->text, character)
                     : !uc_is_property_white_space(character)) {
            first = first ? first : at;
            end = next;
        }
    }
    return first ? string_between(call, first, end) : &hcl_string_type;
}

static const HclValue *run_trimprefix(Call *call)
{
    const char *rest = text_after(call_text(call, 0), call_text(call, 1));
    return rest ? hcl_text(call->hcl, rest) : call->arguments[0];
}

static const HclValue *run_trimsuffix(Call *call)
{
    size_t cut = text_ends_with(call_text(call, 0), call_text(call, 1)) ? call->arguments[1]->size : 0;
    return hcl_string(call->hcl, call_text(call, 0), call->arguments[0]->size - cut);
}

static const HclValue *run_indent(Call *call)
{
    if (call_int(call, 0) < 0)
        return call_fail(call, "the number of spaces must not be negative");
    AUTO_BUF Buf text = {0};
    for (const char *at = call_text(call, 1); *at; at++) {
        buf_add_char(&text, *at);
        if (*at != '\n')
            continue;
        if (!hcl_value_may_grow_to(call->hcl, text.size + (uint64_t)call_int(call, 0)))
            return NULL;
        buf_printf(&text, "%*s", (int)call_int(call, 0), "");
    }
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_join(Call *call)
{
    AUTO_BUF Buf text = {0};
    const char *separator = "";
    for (size_t i = 1; i < call->count; i++) {
        VEC_EACH (item, call->arguments[i]) {
            if (item->kind == HCL_NULL)
                return call_fail(call, "cannot join null; leave it out with compact()");
            if (!hcl_value_may_grow_to(call->hcl, text.size))
                return NULL;
            buf_add_text(&text, separator);
            buf_add(&text, item->text, item->size);
            separator = call_text(call, 0);
        }
    }
    return hcl_buf_string(call->hcl, &text);
}

/* Where the word next starts, or NULL. An empty one is found after each character. */
static const char *find_word(const char *from, const char *end, const HclValue *word)
{
    ucs4_t character;
    if (word->size)
        return memmem(from, (size_t)(end - from), word->text, word->size);
    return from < end ? next_character(from, &character) : NULL;
}

static const HclValue *run_split(Call *call)
{
    const HclValue *separator = call->arguments[0];
    const char *at = call_text(call, 1), *end = at + call->arguments[1]->size;
    AUTO_VEC HclValues parts = {0};
    for (const char *found; (found = find_word(at, end, separator)) && hcl_spend(call->hcl, 1);
         at = found + separator->size)
        vec_push(&parts, string_between(call, at, found));
    if (separator->size)
        vec_push(&parts, string_between(call, at, end));
    return hcl_sequence(call->hcl, HCL_LIST, parts.items, parts.count);
}

static const HclValue *run_replace(Call *call)
{
    const HclValue *word = call->arguments[1];
    const char *at = call_text(call, 0), *end = at + call->arguments[0]->size;
    AUTO_BUF Buf text = {0};
    if (!word->size)
        buf_add_text(&text, call_text(call, 2));
    for (const char *found; (found = find_word(at, end, word)); at = found + word->size) {
        if (!hcl_value_may_grow_to(call->hcl, text.size) || !hcl_spend(call->hcl, 1))
            return NULL;
        buf_add(&text, at, (size_t)(found - at));
        buf_add_text(&text, call_text(call, 2));
    }
    buf_add_text(&text, at);
    return hcl_buf_string(call->hcl, &text);
}

typedef VEC(const char *) Boundaries;

/* Where each character starts, as a reader counts them, and then the end. */
static Boundaries find_boundaries(Call *call)
{
    Boundaries starts = {0};
    const HclValue *string = call->arguments[0];
    AUTO_FREE char *breaks = xmalloc(string->size + 1);
    hcl_spend(call->hcl, string->size / 2);
    u8_grapheme_breaks((const uint8_t *)string->text, string->size, breaks);
    for (size_t at = 0; at <= string->size; at++)
        if (at == string->size || breaks[at])
            vec_push(&starts, string->text + at);
    return starts;
}

static const HclValue *run_strlen(Call *call)
{
    AUTO_VEC Boundaries starts = find_boundaries(call);
    return hcl_int(call->hcl, (int64_t)starts.count - 1);
}

static const HclValue *run_strrev(Call *call)
{
    AUTO_VEC Boundaries starts = find_boundaries(call);
    AUTO_BUF Buf text = {0};
    for (size_t i = starts.count; i > 1; i--)
        buf_add(&text, starts.items[i - 2], (size_t)(starts.items[i - 1] - starts.items[i - 2]));
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_substr(Call *call)
{
    AUTO_VEC Boundaries starts = find_boundaries(call);
    int64_t count = (int64_t)starts.count - 1, first = call_int(call, 1), length = call_int(call, 2);
    first = first < 0 ? MAX(first + count, 0) : MIN(first, count);
    length = length < 0 ? count - first : MIN(length, count - first);
    return string_between(call, starts.items[first], starts.items[first + length]);
}

static const HclValue *run_length(Call *call)
{
    const HclValue *value = call->arguments[0];
    if (value->kind == HCL_STRING)
        return run_strlen(call);
    if (!hcl_is_collection(value))
        return call_fail(call, "%s has no length", hcl_kind_name(value->kind));
    return hcl_int(call->hcl, (int64_t)value->count);
}

static const HclValue *run_reverse(Call *call)
{
    const HclValue *list = call->arguments[0];
    if (!hcl_is_collection(list))
        return (call->arguments[0] = hcl_convert(call->hcl, list, &hcl_string_type, call->expression->span, ""))
                   ? run_strrev(call)
                   : NULL;
    if (hcl_is_mapping(list))
        return call_fail(call, "a map has no order to reverse");
    AUTO_VEC HclValues items = {0};
    for (size_t i = list->count; i--;)
        vec_push(&items, list->items[i]);
    return hcl_sequence(call->hcl, list->kind == HCL_TUPLE ? HCL_TUPLE : HCL_LIST, items.items, items.count);
}

typedef struct {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
} Pattern;

static void pattern_free(Pattern *pattern)
{
    pcre2_match_context_free(pattern->context);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
}

/* Called before each item of the pattern is tried, so that backtracking counts against the limit of steps. */
static int count_step(pcre2_callout_block *block, void *hcl)
{
    (void)block;
    return hcl_spend(hcl, 1) ? 0 : PCRE2_ERROR_CALLOUT;
}

static void *pattern_fail(Call *call, int problem)
{
    PCRE2_UCHAR cause[160];
    pcre2_get_error_message(problem, cause, sizeof cause);
    return call_fail(call, "the regular expression \"%s\" fails: %s", call_text(call, 1), (char *)cause);
}

static bool pattern_compile(Call *call, Pattern *pattern)
{
    int problem;
    PCRE2_SIZE at;
    hcl_spend(call->hcl, 100 + call->arguments[1]->size);
    pattern->code = pcre2_compile((PCRE2_SPTR)call_text(call, 1), PCRE2_ZERO_TERMINATED,
                                  PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX | PCRE2_AUTO_CALLOUT |
                                      PCRE2_NEVER_BACKSLASH_C | PCRE2_NO_AUTO_POSSESS,
                                  &problem, &at, NULL);
    if (!pattern->code)
        return pattern_fail(call, problem);
    pattern->match = pcre2_match_data_create_from_pattern(pattern->code, NULL);
    pattern->context = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->context)
        out_of_memory();
    pcre2_set_callout(pattern->context, count_step, call->hcl);
    pcre2_set_heap_limit(pattern->context, HCL_MAX_MEMORY_BYTES >> 12);
    return true;
}

static void add_group(Buf *out, const Pattern *pattern, const char *subject, const char *name)
{
    bool numbered = !name[strspn(name, "0123456789")];
    long number = numbered ? strtol(name, NULL, 10) : pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)name);
    if (number < 0 || (unsigned long)number >= pcre2_get_ovector_count(pattern->match))
        return;
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(pattern->match) + 2 * number;
    if (ends[0] < ends[1])
        buf_add(out, subject + ends[0], ends[1] - ends[0]);
}

/* $1, ${1} and ${name} are groups, and $$ is a dollar sign. */
static void add_replacement(Call *call, Buf *out, const Pattern *pattern)
{
    for (const char *at = call_text(call, 2);
         *at && hcl_spend(call->hcl, 1) && hcl_value_may_grow_to(call->hcl, out->size);) {
        bool braced = at[1] == '{';
        const char *name = at + 1 + braced, *end = name;
        while (*at == '$' && (isalnum((uint8_t)*end) || *end == '_'))
            end++;
        if (end > name && (!braced || *end == '}')) {
            AUTO_FREE char *group = xmemdup(name, (size_t)(end - name));
            add_group(out, pattern, call_text(call, 0), group);
            at = end + braced;
        } else {
            buf_add_char(out, *at);
            at += *at == '$' && at[1] == '$' ? 2 : 1;
        }
    }
}

static const HclValue *run_regex_replace(Call *call)
{
    CLEANUP(pattern_free) Pattern pattern = {0};
    if (!pattern_compile(call, &pattern))
        return NULL;
    const HclValue *subject = call->arguments[0];
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(pattern.match);
    AUTO_BUF Buf text = {0};
    size_t done = 0;
    for (uint32_t options = PCRE2_NO_UTF_CHECK; hcl_spend(call->hcl, 4); options |= PCRE2_NOTEMPTY_ATSTART) {
        int found = pcre2_match(pattern.code, (PCRE2_SPTR)subject->text, subject->size, done, options, pattern.match,
                                pattern.context);
        if (found == PCRE2_ERROR_NOMATCH)
            break;
        if (found < 0 || ends[0] < done || ends[1] < ends[0])
            return pattern_fail(call, found < 0 ? found : PCRE2_ERROR_BADSUBSPATTERN);
        buf_add(&text, subject->text + done, ends[0] - done);
        add_replacement(call, &text, &pattern);
        done = ends[1];
    }
    buf_add_text(&text, subject->text + done);
    return call->hcl->stopped ? NULL : hcl_buf_string(call->hcl, &text);
}

const Function text_functions[] = {
    {"chomp", "s", run_chomp},
    {"indent", "is", run_indent},
    {"join", "sLL*", run_join},
    {"length", "a", run_length},
    {"lower", "s", run_change_case},
    {"regex_replace", "sss", run_regex_replace},
    {"replace", "sss", run_replace},
    {"reverse", "a", run_reverse},
    {"split", "ss", run_split},
    {"strlen", "s", run_strlen},
    {"strrev", "s", run_strrev},
    {"substr", "sii", run_substr},
    {"title", "s", run_change_case},
    {"trim", "ss", run_trim},
    {"trimprefix", "ss", run_trimprefix},
    {"trimspace", "s", run_trim},
    {"trimsuffix", "ss", run_trimsuffix},
    {"upper", "s", run_change_case},
    {0},
};
