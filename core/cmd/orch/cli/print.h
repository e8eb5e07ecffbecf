/* Output for people. Whatever comes through here has its control characters escaped, so that no job's name or task's
 * message can drive the terminal or forge a line. */
#pragma once

#include <jansson.h>

#include "base/data/units.h"
#include "cmd/orch/cli/command.h"

typedef enum {
    TONE_PLAIN,
    TONE_STRONG,
    TONE_GOOD,
    TONE_DOUBTFUL,
    TONE_BAD,
} Tone;

typedef enum {
    COLOUR_NEVER,
    COLOUR_ON_TERMINAL,
    COLOUR_ALWAYS,
} Colouring;

void print_set_colouring(Colouring colouring);

/* One line. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
void say_in(Tone tone, const char *format, ...) PRINTF_LIKE(2, 3);
/* An empty line, and then this one. */
void heading(const char *format, ...) PRINTF_LIKE(1, 2);
/* Keeps the text's lines and tabs. */
void print_lines(const char *text);
/* "LABEL: TEXT" on standard error, keeping the text's lines. Nothing, if the text is empty. */
void print_problem(const char *label, const char *text);
#define print_warning(text) print_problem("Warning", text)
/* JSON or HCL, and a newline. Those allow the controls from U+0080 in strings, which some terminals obey. */
void print_document(const char *text);
/* Fails only if a template does. */
Error *print_json(const json_t *json);
/* From now on, print_json prints through this template, which it borrows. */
MUST_USE Error *print_through_template(const char *text);

/* Rows whose columns line up. A zeroed one is empty. An empty cell shows as "<none>", and a NULL one is left out. */
typedef struct {
    VEC(Strings) rows;
} Table;

void table_add_cells(Table *table, const char *const *cells, size_t count);
#define table_add(table, ...)                                                                                          \
    table_add_cells(table, (const char *const[]){__VA_ARGS__},                                                         \
                    sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *))
/* These leave the table empty. With only its header, the first prints `if_empty` instead. */
void table_print(Table *table, const char *if_empty);
void table_print_pairs(Table *table);
/* A heading and an object's members, unless it has none. */
void print_members(const char *title, const json_t *object);

/* The text of each of these macros lasts to the end of the enclosing statement. */
ShortText format_number(int64_t number, const char *unit);
#define NUM(number) (format_number(number, "").text)
#define MHZ(number) (format_number(number, " MHz").text)
#define MIB(number) (format_number(number, " MiB").text)
ShortText format_bytes(int64_t bytes);
#define BYTES(bytes) (format_bytes(bytes).text)
/* In the local zone. 0 is "". */
ShortText format_time(int64_t unix_ns);
#define TIME(unix_ns) (format_time(unix_ns).text)
/* "3m20s ago", or with -verbose the time. */
ShortText format_age(const Cli *cli, int64_t unix_ns);
#define AGE(cli, unix_ns) (format_age(cli, unix_ns).text)
/* The first eight characters, or with -verbose all. */
ShortText format_id(const Cli *cli, const char *id);
#define SHORT(cli, id) (format_id(cli, id).text)

static inline const char *true_or_false(bool value)
{
    return value ? "true" : "false";
}

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* The description of a task's event; borrowed. */
const char *event_text(const json_t *event);
/* Prints things that have a name and a description, and with `column` one more key; or with -json, that. */
Error *show_described(const Cli *cli, const json_t *list, const char *column, const char *if_empty);
/* Asks on standard error, unless -yes was given. An error unless the answer is yes. */
MUST_USE Error *cli_confirm(const Cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);
