/* Lines, tables, and short forms of ids, times and sizes. */
#include "cmd/orch/cli/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <uniwidth.h>

#include "base/os/clock.h"
#include "cmd/orch/cli/get.h"
#include "lang/template/template.h"

static bool colour_on_output, colour_on_errors;

void print_set_colouring(Colouring colouring)
{
    colour_on_output = colouring == COLOUR_ON_TERMINAL ? isatty(STDOUT_FILENO) : colouring == COLOUR_ALWAYS;
    colour_on_errors = colouring == COLOUR_ON_TERMINAL ? isatty(STDERR_FILENO) : colouring == COLOUR_ALWAYS;
}

static void paint(FILE *file, Tone tone, const char *text)
{
    static const char *const codes[] = {
        [TONE_STRONG] = "1", [TONE_GOOD] = "32", [TONE_DOUBTFUL] = "33", [TONE_BAD] = "31"};
    if (tone != TONE_PLAIN && (file == stdout ? colour_on_output : colour_on_errors))
        fprintf(file, "\033[%sm%s\033[0m", codes[tone], text);
    else
        fputs(text, file);
}

static void print_line(Tone tone, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
static void print_line(Tone tone, const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    AUTO_BUF Buf line = {0};
    text_add_printable(&line, text);
    paint(stdout, tone, buf_text(&line));
    putchar('\n');
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(text_after(format, "==> ") ? TONE_STRONG : TONE_PLAIN, format, arguments);
    va_end(arguments);
}

void say_in(Tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(tone, format, arguments);
    va_end(arguments);
}

void heading(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    putchar('\n');
    print_line(TONE_STRONG, format, arguments);
    va_end(arguments);
}

static void write_lines(FILE *file, const char *text)
{
    AUTO_BUF Buf out = {0};
    while (*text) {
        size_t size = strcspn(text, "\n\t");
        AUTO_FREE char *part = xmemdup(text, size - (size && text_after(text + size - 1, "\r\n")));
        text_add_printable(&out, part);
        text += size;
        if (*text)
            buf_add_char(&out, *text++);
    }
    fprintf(file, "%s%s", buf_text(&out), text_ends_with(out.data, "\n") ? "" : "\n");
}

void print_lines(const char *text)
{
    write_lines(stdout, text);
}

void print_problem(const char *label, const char *text)
{
    if (text_is_empty(text))
        return;
    AUTO_FREE char *rest = xasprintf(": %s", text);
    AUTO_BUF Buf name = {0};
    text_add_printable(&name, label);
    fflush(stdout);
    flockfile(stderr);
    paint(stderr,
          text_equal(label, "Error")     ? TONE_BAD
          : text_equal(label, "Warning") ? TONE_DOUBTFUL
                                         : TONE_STRONG,
          buf_text(&name));
    write_lines(stderr, rest);
    funlockfile(stderr);
}

void print_document(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            printf("\\u%04x", *++at);
        else
            putchar_unlocked(*at);
    }
    putchar('\n');
}

static const char *json_template;

Error *print_through_template(const char *text)
{
    json_template = text;
    return template_check(&(Template){0}, text, strlen(text));
}

static Error *print_rendered(const json_t *json)
{
    AUTO_FREE char *data = json_dumps(json ? json : json_null(), JSON_COMPACT | JSON_ENCODE_ANY);
    TemplateWorld world = {.random = random_bytes, .now_ns = clock_unix_ns(), .data = data};
    AUTO_RENDERING Rendering rendering = {0};
    TRY_WRAP(template_render(&(Template){0}, json_template, strlen(json_template), &world, &rendering), "the template");
    fwrite(buf_text(&rendering.text), 1, rendering.text.size, stdout);
    putchar('\n');
    return NULL;
}

Error *print_json(const json_t *json)
{
    if (json_template)
        return print_rendered(json);
    AUTO_FREE char *text =
        json_dumps(json ? json : json_null(), JSON_INDENT(4) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    print_document(text_or_empty(text));
    return NULL;
}

void table_add_cells(Table *table, const char *const *cells, size_t count)
{
    Strings row = {0};
    for (size_t at = 0; at < count; at++) {
        Buf cell = {0};
        if (!cells[at])
            continue;
        text_add_printable(&cell, text_or(cells[at], "<none>"));
        vec_push(&row, buf_take(&cell));
    }
    vec_push(&table->rows, row);
}

/* Adds a row of two cells for each member of an object of strings, by key. */
static void table_add_members(Table *table, const json_t *object)
{
    AUTO_STRINGS Strings keys = get_keys(object);
    VEC_EACH (key, &keys)
        table_add(table, key, text_or_empty(json_string_value(json_object_get(object, key))));
}

static size_t width_of(const char *text)
{
    return (size_t)u8_strwidth((const uint8_t *)text, "UTF-8");
}

/* Only a status is coloured, and not a job that is named "failed". */
static Tone tone_of(const char *label, const char *value)
{
    static const char *const words[] = {
        [TONE_GOOD] = " running ready healthy successful alive success eligible ",
        [TONE_DOUBTFUL] = " pending blocked paused initializing disconnected unknown ineligible ",
        [TONE_BAD] = " failed failure lost down unhealthy ",
    };
    if (!colour_on_output ||
        !(text_ends_with(label, "Status") || text_equal(label, "State") || text_equal(label, "Eligibility")))
        return TONE_PLAIN;
    AUTO_FREE char *word = xasprintf(" %s ", value);
    for (Tone tone = TONE_GOOD; tone <= TONE_BAD; tone++)
        if (strstr(words[tone], word))
            return tone;
    return TONE_PLAIN;
}

static void table_free(Table *table)
{
    VEC_EACH (row, &table->rows)
        strings_free(&row);
    vec_free(&table->rows);
}

static void print_rows(Table *table, bool has_header)
{
    VEC(size_t) widths = {0};
    VEC_EACH (row, &table->rows)
        for (size_t at = 0; at < row.count; at++) {
            if (at == widths.count)
                vec_push(&widths, 0);
            widths.items[at] = MAX(widths.items[at], width_of(row.items[at]));
        }
    for (size_t line = 0; line < table->rows.count; line++) {
        const Strings *row = &table->rows.items[line], *header = &table->rows.items[0];
        for (size_t at = 0; at < row->count; at++) {
            const char *cell = row->items[at];
            const char *label = !has_header ? row->items[0] : at < header->count ? header->items[at] : "";
            paint(stdout, has_header && !line ? TONE_STRONG : tone_of(label, cell), cell);
            if (at + 1 < row->count)
                printf("%*s%s", (int)(widths.items[at] - width_of(cell)), "", has_header ? "  " : " = ");
        }
        putchar('\n');
    }
    vec_free(&widths);
    table_free(table);
}

void table_print(Table *table, const char *if_empty)
{
    if (table->rows.count > 1) {
        print_rows(table, true);
        return;
    }
    say("%s", if_empty);
    table_free(table);
}

void table_print_pairs(Table *table)
{
    print_rows(table, false);
}

void print_members(const char *title, const json_t *object)
{
    Table table = {0};
    table_add_members(&table, object);
    if (table.rows.count)
        heading("%s", title);
    table_print_pairs(&table);
}

ShortText format_number(int64_t number, const char *unit)
{
    ShortText out;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", number, unit);
    return out;
}

ShortText format_bytes(int64_t bytes)
{
    if (bytes < 1024)
        return format_number(bytes, " B");
    double size = (double)bytes / 1024;
    const char *prefix = "KMGTPE";
    for (; size >= 1024; prefix++)
        size /= 1024;
    ShortText out;
    snprintf(out.text, sizeof out.text, "%.*f %ciB", size < 10, size, *prefix);
    return out;
}

ShortText format_time(int64_t unix_ns)
{
    ShortText out = {""};
    struct tm local;
    if (unix_ns <= 0 || !localtime_r(&(time_t){(time_t)(unix_ns / SECOND)}, &local))
        return out;
    size_t size = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", &local);
    long minutes = labs(local.tm_gmtoff) / 60;
    if (minutes)
        snprintf(out.text + size - 1, sizeof out.text - size, "%c%02ld:%02ld", local.tm_gmtoff < 0 ? '-' : '+',
                 minutes / 60, minutes % 60);
    return out;
}

ShortText format_age(const Cli *cli, int64_t unix_ns)
{
    if (unix_ns <= 0 || cli_switch(cli, "verbose"))
        return format_time(unix_ns);
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    int64_t seconds = MAX(clock_unix_ns() - unix_ns, 0) / SECOND;
    for (size_t at = 0; at + 1 < COUNT_OF(units); at++)
        if (seconds >= units[at].seconds) {
            ShortText out;
            snprintf(out.text, sizeof out.text, "%d%c%d%c ago", (int)(seconds / units[at].seconds), units[at].letter,
                     (int)(seconds % units[at].seconds / units[at + 1].seconds), units[at + 1].letter);
            return out;
        }
    return format_number(seconds, "s ago");
}

ShortText format_id(const Cli *cli, const char *id)
{
    ShortText out;
    snprintf(out.text, sizeof out.text, "%.*s", cli_switch(cli, "verbose") ? 36 : 8, text_or_empty(id));
    return out;
}

const char *event_text(const json_t *event)
{
    return text_or(get_text(event, "DisplayMessage"), get_text(event, "Message"));
}

Error *show_described(const Cli *cli, const json_t *list, const char *column, const char *if_empty)
{
    if (cli_switch(cli, "json"))
        return print_json(list);
    Table table = {0};
    table_add(&table, "Name", column, "Description");
    JSON_EACH (each, list)
        table_add(&table, get_text(each, "Name"), column ? get_text(each, column) : NULL,
                  get_text(each, "Description"));
    table_print(&table, if_empty);
    return NULL;
}

Error *cli_confirm(const Cli *cli, const char *format, ...)
{
    if (cli_switch(cli, "yes"))
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *question = xvasprintf(format, arguments);
    va_end(arguments);
    AUTO_FREE char *prompt = xasprintf("%s [y/N]", question);
    print_problem("Confirm", prompt);
    char answer[8];
    if (fgets(answer, sizeof answer, stdin) && (!strcasecmp(answer, "y\n") || !strcasecmp(answer, "yes\n")))
        return NULL;
    return error_new(ERROR_CANCELED, "nothing was done: give the whole id, or -yes");
}
