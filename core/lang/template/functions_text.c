/* Functions of strings. The text comes last, so that it can be piped in. */
#include <ctype.h>
#include <unicase.h>
#include <unictype.h>

#include "lang/template/functions.h"

enum {
    FRONT = 1,
    BACK = 2
};

static Span part_of(Span text, size_t from, size_t to)
{
    return (Span){text.data + from, to - from};
}

static Span subject_of(const Invocation *call)
{
    return last_argument(call).text;
}

static size_t find(Span text, size_t from, Span word)
{
    const char *found = memmem(text.data + from, text.size - from, word.data, word.size);
    return found ? (size_t)(found - text.data) : SIZE_MAX;
}

static Datum run_case(const Invocation *call)
{
    Span text = subject_of(call);
    AUTO_BUF Buf out = {0};
    bool starts_word = true;
    for (size_t at = 0; at < text.size;) {
        uint32_t character = span_next(text, &at);
        add_character(&out, call->variant == 'u'   ? uc_toupper(character)
                            : call->variant == 'l' ? uc_tolower(character)
                            : !starts_word         ? character
                            : call->variant == 't' ? uc_totitle(character)
                                                   : uc_tolower(character));
        starts_word =
            character < 0x80 ? !isalnum((int)character) && character != '_' : uc_is_property_white_space(character);
    }
    return result_of(call, &out);
}

/* The variant is what goes between the words: '_', '-', or 0 for capitals instead. */
static Datum run_join_words(const Invocation *call)
{
    const unsigned char *text = (const unsigned char *)subject_of(call).data;
    AUTO_BUF Buf out = {0};
    bool parted = true;
    for (const unsigned char *at = text; *at; at++) {
        if (strchr("_- \t\n", *at)) {
            parted = true;
            continue;
        }
        parted |= isupper(*at) && at > text && (!isupper(at[-1]) || islower(at[1]));
        if (parted && out.size && call->variant)
            buf_add_char(&out, (char)call->variant);
        buf_add_char(&out, (char)(parted && !call->variant ? toupper(*at) : tolower(*at)));
        parted = false;
    }
    return result_of(call, &out);
}

/* With no `cutset`, white space. */
static Span trim(Span text, const Span *cutset, int ends)
{
    size_t first = text.size, last = 0;
    for (size_t at = 0; at < text.size;) {
        size_t from = at;
        uint32_t character = span_next(text, &at);
        if (cutset ? find(*cutset, 0, part_of(text, from, at)) != SIZE_MAX : uc_is_property_white_space(character))
            continue;
        first = MIN(first, from);
        last = at;
    }
    return last ? part_of(text, ends & FRONT ? first : 0, ends & BACK ? last : text.size) : span_of("");
}

Span trim_space(Span text)
{
    return trim(text, NULL, FRONT | BACK);
}

static Datum run_trim(const Invocation *call)
{
    const Span *cutset = call->count > 1 ? &call->arguments[0].text : NULL;
    if (cutset &&
        !spend(call->run, (size_t)saturating_multiply((int64_t)cutset->size / 64, (int64_t)subject_of(call).size)))
        return NIL;
    return string_new(call->run, trim(subject_of(call), cutset, FRONT | BACK));
}

static Datum run_has_affix(const Invocation *call)
{
    return BOOLEAN((call->variant == FRONT ? span_starts_with : span_ends_with)(text_at(call, 1), text_at(call, 0)));
}

static Datum run_trim_affix(const Invocation *call)
{
    Span text = subject_of(call);
    size_t cut = run_has_affix(call).boolean ? text_at(call, 0).size : 0;
    return string_new(call->run, (Span){text.data + (call->variant == FRONT ? cut : 0), text.size - cut});
}

static Datum run_contains(const Invocation *call)
{
    return BOOLEAN(find(text_at(call, 1), 0, text_at(call, 0)) != SIZE_MAX);
}

static Datum run_replace(const Invocation *call)
{
    Span old = text_at(call, 0), text = subject_of(call);
    AUTO_BUF Buf out = {0};
    size_t at = 0;
    for (size_t found; spend(call->run, 1) && (found = find(text, at, old)) != SIZE_MAX;) {
        emit(call->run, &out, part_of(text, at, found));
        emit(call->run, &out, text_at(call, 1));
        at = found + old.size;
        if (at == text.size)
            break;
        if (!old.size) {
            span_next(text, &at);
            emit(call->run, &out, part_of(text, found, at));
        }
    }
    emit(call->run, &out, part_of(text, at, text.size));
    return result_of(call, &out);
}

Datum split_text(Run *run, Span text, Span separator, int64_t most)
{
    Datum parts = list_new(run);
    for (size_t at = 0; most != 0 && (separator.size || at < text.size) && spend(run, 1); most--) {
        size_t end = at;
        if (separator.size)
            end = find(text, at, separator);
        else
            span_next(text, &end);
        bool is_last = most == 1 || end == SIZE_MAX;
        list_add(run, parts, string_new(run, part_of(text, at, is_last ? text.size : end)));
        if (is_last)
            break;
        at = end + separator.size;
    }
    return parts;
}

/* With the variant, the text is trimmed first and has no parts if that leaves nothing. */
static Datum run_split(const Invocation *call)
{
    Span text = call->variant ? trim_space(subject_of(call)) : subject_of(call);
    return split_text(call->run, text, text_at(call, 0), call->variant && !text.size ? 0 : -1);
}

static Datum run_split_numbered(const Invocation *call)
{
    Datum map = map_new(call->run, SHAPE_STRINGS);
    Datum parts =
        split_text(call->run, subject_of(call), text_at(call, 0), call->count > 2 ? call->arguments[1].integer : -1);
    EACH_ENTRY (part, call->run, parts) {
        AUTO_FREE char *key = xasprintf("_%zu", part_at);
        map_set(call->run, map, string_from(call->run, key).text, part.value);
    }
    return map;
}

static Datum run_split_pairs(const Invocation *call)
{
    Run *run = call->run;
    Datum map = map_new(run, SHAPE_STRINGS);
    Span text = trim_space(subject_of(call));
    Datum parts = split_text(run, text, text_at(call, 0), text.size ? -1 : 0);
    EACH_ENTRY (part, run, parts) {
        Datum pair = split_text(run, part.value.text, text_at(call, 1), 2);
        if (count_of(pair) != 2)
            return fail(run, "part %zu has no \"%s\"", part_at + 1, text_at(call, 1).data);
        map_set(run, map, nth(pair, 0).text, nth(pair, 1));
    }
    return map;
}

static Datum run_join(const Invocation *call)
{
    Datum list = last_argument(call);
    AUTO_BUF Buf out = {0};
    if (list.kind != DATUM_LIST)
        return to_string(call->run, list);
    EACH_ENTRY (item, call->run, list) {
        if (item.value.kind == DATUM_NIL)
            continue;
        emit(call->run, &out, item_at ? text_at(call, 0) : span_of(""));
        print_datum(call->run, &out, item.value);
    }
    return result_of(call, &out);
}

/* The variant is the kind of quote to put round each argument, or 0. */
static Datum run_cat(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    for (size_t at = 0, written = 0; at < call->count && !call->run->error; at++) {
        if (call->arguments[at].kind == DATUM_NIL)
            continue;
        Span text = to_string(call->run, call->arguments[at]).text;
        buf_add_text(&out, written++ ? " " : "");
        buf_add_text(&out, call->variant == '\'' ? "'" : "");
        (call->variant == '"' ? print_quoted : emit)(call->run, &out, text);
        buf_add_text(&out, call->variant == '\'' ? "'" : "");
    }
    return result_of(call, &out);
}

enum {
    INDENT_FULL_LINES,
    INDENT_ALL_LINES,
    INDENT_ON_NEW_LINE
};

static Datum run_indent(const Invocation *call)
{
    Span text = subject_of(call);
    int64_t spaces = call->arguments[0].integer;
    if (spaces < 0)
        return fail(call->run, "the number of spaces is negative");
    AUTO_BUF Buf out = {0};
    buf_add_text(&out, call->variant == INDENT_ON_NEW_LINE ? "\n" : "");
    for (size_t at = 0, end; at <= text.size && spend(call->run, 1); at = end + 1) {
        end = MIN(find(text, at, span_of("\n")), text.size);
        emit_repeated(call->run, &out, span_of(" "), end > at || call->variant != INDENT_FULL_LINES ? spaces : 0);
        emit(call->run, &out, part_of(text, at, MIN(end + 1, text.size)));
    }
    return result_of(call, &out);
}

static Datum run_repeat(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    if (call->arguments[0].integer < 0)
        return fail(call->run, "the count is negative");
    emit_repeated(call->run, &out, subject_of(call), call->arguments[0].integer);
    return result_of(call, &out);
}

static Datum run_substr(const Invocation *call)
{
    Span text = subject_of(call);
    int64_t size = (int64_t)text.size, from = MAX(call->arguments[0].integer, 0), to = call->arguments[1].integer;
    to = to < 0 || to > size ? size : to;
    return from > to ? fail(call->run, "the start is after the end")
                     : string_new(call->run, part_of(text, (size_t)from, (size_t)to));
}

/* With the variant, what is cut off is shown by dots. */
static Datum run_truncate(const Invocation *call)
{
    Span text = subject_of(call);
    int64_t size = (int64_t)text.size, kept = call->arguments[0].integer;
    if (kept >= size || kept <= -size || (call->variant && kept < 4))
        return last_argument(call);
    if (kept < 0)
        return string_new(call->run, part_of(text, (size_t)(size + kept), text.size));
    AUTO_BUF Buf out = {0};
    buf_add(&out, text.data, (size_t)kept - (call->variant ? 3 : 0));
    buf_add_text(&out, call->variant ? "..." : "");
    return result_of(call, &out);
}

static Datum run_nospace(const Invocation *call)
{
    Span text = subject_of(call);
    AUTO_BUF Buf out = {0};
    for (size_t at = 0; at < text.size;) {
        uint32_t character = span_next(text, &at);
        if (!uc_is_property_white_space(character))
            add_character(&out, character);
    }
    return result_of(call, &out);
}

static Datum run_plural(const Invocation *call)
{
    return call->arguments[call->arguments[2].integer != 1];
}

static Datum run_same(const Invocation *call)
{
    return call->arguments[0];
}

/* The variant is 'b' for the base, 'd' for the folder and 'e' for the extension. */
static Datum run_path_part(const Invocation *call)
{
    Span path = subject_of(call), slash = span_of("/");
    bool is_rooted = span_starts_with(path, slash);
    if (call->variant == 'b')
        path = trim(path, &slash, BACK);
    const char *last = memrchr(path.data, '/', path.size);
    size_t start = last ? (size_t)(last - path.data) + 1 : 0;
    if (call->variant == 'e')
        return string_from(call->run, strrchr(path.data + start, '.'));
    Span part = call->variant == 'b' ? part_of(path, start, path.size) : trim(part_of(path, 0, start), &slash, BACK);
    return string_new(call->run, part.size ? part : is_rooted ? slash : span_of("."));
}

static Datum run_random_text(const Invocation *call)
{
    static const char signs[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *alphabet = signs + (call->variant == 'a' ? 10 : 0);
    size_t choices = call->variant == 'n' ? 10 : strlen(alphabet);
    AUTO_BUF Buf out = {0};
    for (int64_t done = 0; done < call->arguments[0].integer && spend(call->run, 20); done++) {
        uint64_t bits;
        call->run->world->random(&bits, sizeof bits);
        buf_add_char(&out, alphabet[bits % choices]);
    }
    return result_of(call, &out);
}

static Datum run_uuid(const Invocation *call)
{
    Id id;
    spend(call->run, 20);
    call->run->world->random(&id, sizeof id);
    id.bytes[6] = (id.bytes[6] & 0x0f) | 0x40;
    id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80;
    return string_from(call->run, ID_TEXT(id));
}

const Function text_builtins[] = {
    {"toUpper +upper", "s", run_case, 'u'},
    {"toLower +lower", "s", run_case, 'l'},
    {"toTitle +title", "s", run_case, 't'},
    {"+untitle", "s", run_case, 'n'},
    {"+snakecase", "s", run_join_words, '_'},
    {"+kebabcase", "s", run_join_words, '-'},
    {"+camelcase", "s", run_join_words, 0},
    {"trimSpace +trim", "s", run_trim, 0},
    {"trim +trimAll +trimall", "ss", run_trim, 0},
    {"trimPrefix +trimPrefix", "ss", run_trim_affix, FRONT},
    {"trimSuffix +trimSuffix", "ss", run_trim_affix, BACK},
    {"+hasPrefix", "ss", run_has_affix, FRONT},
    {"+hasSuffix", "ss", run_has_affix, BACK},
    {"+contains", "ss", run_contains, 0},
    {"replaceAll +replace", "sss", run_replace, 0},
    {"split", "ss", run_split, true},
    {"+splitList", "ss", run_split, false},
    {"+split", "ss", run_split_numbered, 0},
    {"+splitn", "sis", run_split_numbered, 0},
    {"splitToMap", "sss", run_split_pairs, 0},
    {"join", "sl", run_join, 0},
    {"+join", "sa", run_join, 0},
    {"+cat", "a*", run_cat, 0},
    {"+quote", "a*", run_cat, '"'},
    {"+squote", "a*", run_cat, '\''},
    {"indent", "is", run_indent, INDENT_FULL_LINES},
    {"+indent", "is", run_indent, INDENT_ALL_LINES},
    {"+nindent", "is", run_indent, INDENT_ON_NEW_LINE},
    {"+repeat", "is", run_repeat, 0},
    {"+substr", "iis", run_substr, 0},
    {"+trunc", "is", run_truncate, false},
    {"+abbrev", "is", run_truncate, true},
    {"+nospace", "s", run_nospace, 0},
    {"+plural", "ssi", run_plural, 0},
    {"+toString", "S", run_same, 0},
    {"+int +int64 +atoi", "I", run_same, 0},
    {"+float64", "F", run_same, 0},
    {"+base +osBase", "s", run_path_part, 'b'},
    {"+dir +osDir", "s", run_path_part, 'd'},
    {"+ext +osExt", "s", run_path_part, 'e'},
    {"+randAlphaNum", "i", run_random_text, 0},
    {"+randAlpha", "i", run_random_text, 'a'},
    {"+randNumeric", "i", run_random_text, 'n'},
    {"+uuidv4", "", run_uuid, 0},
    {0},
};
