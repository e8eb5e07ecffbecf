/* Regular expressions. Backtracking counts against the limit of steps. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

#include "lang/template/functions.h"

typedef struct {
    Run *run;
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    Span subject;
    size_t from, to; /* of the last match */
    bool matched;
} Search;

static void search_free(Search *search)
{
    pcre2_match_context_free(search->context);
    pcre2_match_data_free(search->match);
    pcre2_code_free(search->code);
}
#define AUTO_SEARCH CLEANUP(search_free)

static int count_step(pcre2_callout_block *block, void *run)
{
    return spend(run, 1 + (block->current_position - block->start_match) / 4096) ? 0 : PCRE2_ERROR_CALLOUT;
}

static void report(Run *run, int problem)
{
    PCRE2_UCHAR cause[160];
    pcre2_get_error_message(problem, cause, sizeof cause);
    fail(run, "the regular expression fails: %s", (char *)cause);
}

static Search search_new(Run *run, Span pattern, Span subject)
{
    Search search = {.run = run, .subject = subject};
    int problem;
    PCRE2_SIZE at;
    spend(run, 100 + pattern.size);
    search.code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                      (utf8_is_valid(subject.data, subject.size) ? PCRE2_UTF : PCRE2_NEVER_UTF) | PCRE2_DOLLAR_ENDONLY |
                          PCRE2_ALT_CIRCUMFLEX | PCRE2_AUTO_CALLOUT | PCRE2_NEVER_BACKSLASH_C,
                      &problem, &at, NULL);
    if (!search.code) {
        report(run, problem);
        return search;
    }
    search.match = pcre2_match_data_create_from_pattern(search.code, NULL);
    search.context = pcre2_match_context_create(NULL);
    if (!search.match || !search.context)
        out_of_memory();
    pcre2_set_callout(search.context, count_step, run);
    pcre2_set_heap_limit(search.context, TEMPLATE_MAX_MEMORY_BYTES >> 12);
    return search;
}

/* As in Go, an empty match right after another does not count. */
static bool search_next(Search *search)
{
    for (size_t start = search->to; spend(search->run, 1); span_next(search->subject, &start)) {
        int result = pcre2_match(search->code, (PCRE2_SPTR)search->subject.data, search->subject.size, start,
                                 PCRE2_NO_UTF_CHECK, search->match, search->context);
        if (result < 0 && result != PCRE2_ERROR_NOMATCH)
            report(search->run, result);
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(search->match);
        if (result < 0 || ends[0] < start || ends[1] < ends[0])
            return false;
        if (!search->matched || ends[1] > search->to) {
            search->from = ends[0];
            search->to = ends[1];
            return search->matched = true;
        }
        if (start == search->subject.size)
            return false;
    }
    return false;
}

static Span between(const Search *search, size_t from, size_t to)
{
    return (Span){search->subject.data + from, to - from};
}

static void add_group(const Search *search, Buf *out, Span name)
{
    AUTO_FREE char *text = xmemdup(name.data, name.size);
    int64_t number = strspn(text, "0123456789") == name.size
                         ? strtoll(text, NULL, 10)
                         : pcre2_substring_number_from_name(search->code, (PCRE2_SPTR)text);
    if (number < 0 || number >= pcre2_get_ovector_count(search->match))
        return;
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(search->match) + 2 * number;
    if (ends[0] != PCRE2_UNSET && ends[0] <= ends[1])
        emit(search->run, out, between(search, ends[0], ends[1]));
}

/* $1, $name and ${name} stand for groups, and $$ for $. */
static void expand(const Search *search, Buf *out, const char *at)
{
    while (*at && spend(search->run, 1)) {
        size_t plain = strcspn(at, "$");
        emit(search->run, out, (Span){at, plain});
        at += plain;
        if (!*at)
            return;
        bool braced = at[1] == '{';
        Span name = {at + 1 + braced, 0};
        while (isalnum((unsigned char)name.data[name.size]) || name.data[name.size] == '_')
            name.size++;
        if (name.size && (!braced || name.data[name.size] == '}')) {
            add_group(search, out, name);
            at = name.data + name.size + braced;
        } else {
            emit(search->run, out, span_of("$"));
            at += at[1] == '$' ? 2 : 1;
        }
    }
}

static Datum run_match(const Invocation *call)
{
    AUTO_SEARCH Search search = search_new(call->run, text_at(call, 0), text_at(call, 1));
    bool found = search_next(&search);
    return call->variant ? string_new(call->run, between(&search, search.from, search.to)) : BOOLEAN(found);
}

enum {
    SUBJECT_LAST,
    SUBJECT_SECOND,
    LITERALLY /* and second */
};

static Datum run_replace(const Invocation *call)
{
    Span replacement = text_at(call, call->variant == SUBJECT_LAST ? 1 : 2);
    AUTO_SEARCH Search search =
        search_new(call->run, text_at(call, 0), text_at(call, call->variant == SUBJECT_LAST ? 2 : 1));
    AUTO_BUF Buf out = {0};
    for (size_t done = 0; search_next(&search); done = search.to) {
        emit(call->run, &out, between(&search, done, search.from));
        if (call->variant == LITERALLY)
            emit(call->run, &out, replacement);
        else
            expand(&search, &out, replacement.data);
    }
    emit(call->run, &out, between(&search, search.to, search.subject.size));
    return result_of(call, &out);
}

static Datum run_find_all(const Invocation *call)
{
    AUTO_SEARCH Search search = search_new(call->run, text_at(call, 0), text_at(call, 1));
    Datum list = list_new(call->run);
    while ((int64_t)count_of(list) != call->arguments[2].integer && search_next(&search))
        list_add(call->run, list, string_new(call->run, between(&search, search.from, search.to)));
    return list;
}

static Datum run_split(const Invocation *call)
{
    AUTO_SEARCH Search search = search_new(call->run, text_at(call, 0), text_at(call, 1));
    Datum list = list_new(call->run);
    int64_t most = call->arguments[2].integer;
    if (!most)
        return list;
    for (size_t done = 0; (int64_t)count_of(list) + 1 != most && search_next(&search); done = search.to)
        if (search.to)
            list_add(call->run, list, string_new(call->run, between(&search, done, search.from)));
    if (!search.matched || search.from < search.subject.size)
        list_add(call->run, list, string_new(call->run, between(&search, search.to, search.subject.size)));
    return list;
}

static Datum run_quote(const Invocation *call)
{
    Span text = text_at(call, 0);
    AUTO_BUF Buf out = {0};
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] && strchr("\\.+*?()|[]{}^$", text.data[at]))
            buf_add_char(&out, '\\');
        buf_add_char(&out, text.data[at]);
    }
    return result_of(call, &out);
}

const Function regex_builtins[] = {
    {"regexMatch +regexMatch +mustRegexMatch", "ss", run_match, false},
    {"+regexFind +mustRegexFind", "ss", run_match, true},
    {"regexReplaceAll", "sss", run_replace, SUBJECT_LAST},
    {"+regexReplaceAll +mustRegexReplaceAll", "sss", run_replace, SUBJECT_SECOND},
    {"+regexReplaceAllLiteral", "sss", run_replace, LITERALLY},
    {"+regexFindAll +mustRegexFindAll", "ssi", run_find_all, 0},
    {"+regexSplit +mustRegexSplit", "ssi", run_split, 0},
    {"+regexQuoteMeta", "s", run_quote, 0},
    {0},
};
