/* Collects the problems of a reading, and shows each with its place and source line. */
#include "base/data/text.h"
#include "lang/hcl/hcl.h"

enum {
    SHOWN_AROUND_BYTES = 80, /* of a long line, on either side of the mark */
    LONGEST_MESSAGE_BYTES = 1000
};

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static size_t count_characters(const char *from, const char *to)
{
    size_t count = 0;
    for (; from < to; from++)
        count += !is_continuation(*from);
    return count;
}

/* A message that quotes a huge value loses its middle. */
static const char *keep_message(Hcl *hcl, const char *message)
{
    size_t size = strlen(message);
    if (size <= LONGEST_MESSAGE_BYTES)
        return hcl_copy(hcl, message, size);
    return hcl_printf(hcl, "%.*s ... %s", LONGEST_MESSAGE_BYTES / 2, message,
                      message + size - LONGEST_MESSAGE_BYTES / 2);
}

PRINTF_LIKE(4, 0)
static void add_problem(Hcl *hcl, bool is_warning, HclSpan span, const char *format, va_list arguments)
{
    size_t alike = 0;
    AUTO_FREE char *message = xvasprintf(format, arguments);
    hcl->error_count += !is_warning;
    /* A loop meets the same problem on each turn. */
    VEC_EACH (problem, &hcl->problems) {
        if (problem.span.start == span.start && text_equal(problem.message, message))
            return;
        alike += problem.is_warning == is_warning;
    }
    if (is_warning && alike >= HCL_MAX_PROBLEMS)
        return;
    vec_push(&hcl->problems, (HclProblem){is_warning, span, keep_message(hcl, message)});
    if (!is_warning && alike + 1 >= HCL_MAX_PROBLEMS)
        hcl_stop(hcl, (HclSpan){0}, "stopped at the limit of %d problems", HCL_MAX_PROBLEMS);
}

void *hcl_error(Hcl *hcl, HclSpan span, const char *format, ...)
{
    if (!hcl_spend(hcl, hcl->muted ? 1 : HCL_MAX_PROBLEMS) || hcl->muted)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    add_problem(hcl, false, span, format, arguments);
    va_end(arguments);
    return NULL;
}

void *hcl_warning(Hcl *hcl, HclSpan span, const char *format, ...)
{
    if (!hcl_spend(hcl, HCL_MAX_PROBLEMS))
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    add_problem(hcl, true, span, format, arguments);
    va_end(arguments);
    return NULL;
}

void *hcl_stop(Hcl *hcl, HclSpan span, const char *format, ...)
{
    if (hcl->stopped)
        return NULL;
    hcl->stopped = true;
    va_list arguments;
    va_start(arguments, format);
    add_problem(hcl, false, span, format, arguments);
    va_end(arguments);
    return NULL;
}

const char *hcl_hint(Hcl *hcl, const char *word)
{
    return word ? hcl_printf(hcl, "; did you mean \"%s\"?", word) : "";
}

typedef struct {
    const HclSource *source;
    const char *line, *at;
    size_t line_number;
} Place;

static Place find_place(const Hcl *hcl, HclSpan span)
{
    Place place = {.line_number = 1};
    VEC_EACH (source, &hcl->sources)
        if (span.start >= source->base && span.start <= source->base + source->size)
            place.source = source;
    if (!place.source)
        return place;
    place.line = place.source->text;
    place.at = place.line + (span.start - place.source->base);
    for (const char *end; (end = memchr(place.line, '\n', (size_t)(place.at - place.line))); place.line = end + 1)
        place.line_number++;
    return place;
}

static void add_place(Buf *out, Place place)
{
    text_add_printable(out, place.source->name);
    buf_printf(out, ":%zu:%zu", place.line_number, count_characters(place.line, place.at) + 1);
}

const char *hcl_place(Hcl *hcl, HclSpan span)
{
    AUTO_BUF Buf text = {0};
    Place place = find_place(hcl, span);
    if (place.source)
        add_place(&text, place);
    return hcl_copy(hcl, text.data, text.size);
}

/* Returns the columns that the text takes. */
static size_t add_source_text(Buf *out, const char *from, const char *to)
{
    AUTO_FREE char *text = xmemdup(from, (size_t)(to - from));
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    size_t before = out->size;
    text_add_printable(out, text);
    return count_characters(out->data + before, out->data + out->size);
}

static void add_marked_line(Buf *out, Place place, size_t marked_size)
{
    const char *from = place.at - MIN(place.at - place.line, SHOWN_AROUND_BYTES);
    const char *end = strchrnul(place.at, '\n');
    const char *to = place.at + MIN(end - place.at, SHOWN_AROUND_BYTES);
    while (from < place.at && is_continuation(*from))
        from++;
    while (is_continuation(*to))
        to++;
    const char *mark_end = place.at + MIN(marked_size, (size_t)(to - place.at));
    const char *cut = from > place.line ? "..." : "";

    buf_printf(out, "\n%5zu | %s", place.line_number, cut);
    size_t indent = strlen(cut) + add_source_text(out, from, place.at);
    size_t width = add_source_text(out, place.at, mark_end);
    add_source_text(out, mark_end, to);
    buf_printf(out, "%s\n      | %*s^", to < end ? "..." : "", (int)indent, "");
    for (size_t i = 1; i < width; i++)
        buf_add_char(out, '~');
}

/* Problems without a place come last. */
static int compare_problems(const void *a, const void *b)
{
    const HclProblem *first = *(const HclProblem *const *)a, *second = *(const HclProblem *const *)b;
    int order = COMPARE(first->span.start - 1, second->span.start - 1);
    return order ? order : COMPARE(first, second);
}

void hcl_list_problems(Hcl *hcl, bool warnings, Strings *out)
{
    AUTO_VEC VEC(const HclProblem *) chosen = {0};
    for (size_t i = 0; i < hcl->problems.count; i++)
        if (hcl->problems.items[i].is_warning == warnings)
            vec_push(&chosen, &hcl->problems.items[i]);
    vec_sort(&chosen, compare_problems);

    VEC_EACH (problem, &chosen) {
        Buf text = {0};
        Place place = find_place(hcl, problem->span);
        if (place.source) {
            add_place(&text, place);
            buf_add_text(&text, ": ");
        }
        text_add_printable(&text, problem->message);
        if (place.source && *place.line)
            add_marked_line(&text, place, problem->span.end - problem->span.start);
        vec_push(out, buf_take(&text));
    }
}

Error *hcl_failure(Hcl *hcl)
{
    if (!hcl->error_count)
        return NULL;
    AUTO_STRINGS Strings errors = {0};
    hcl_list_problems(hcl, false, &errors);
    AUTO_FREE char *text = strings_join(&errors, "\n");
    return error_new(ERROR_INVALID, "%s", text);
}
