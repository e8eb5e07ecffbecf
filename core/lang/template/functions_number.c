/* Arithmetic, and reading numbers. Integers wrap, as Go's do. */
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "lang/template/functions.h"

static bool read_integer(Span text, int base, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text.data, &end, base);
    return end == text.data + text.size && !errno && !isspace((unsigned char)*text.data);
}

static bool read_real(Span text, double *number)
{
    char *end;
    *number = strtod(text.data, &end);
    return end == text.data + text.size && !isspace((unsigned char)*text.data);
}

int64_t to_integer(Datum value)
{
    int64_t number;
    if (value.kind == DATUM_STRING)
        return read_integer(value.text, text_after(value.text.data, "0x") ? 16 : 10, &number) ? number : 0;
    if (value.kind == DATUM_FLOAT)
        return fabs(value.real) < 0x1p63 ? (int64_t)value.real : 0;
    return value.kind == DATUM_BOOL                          ? value.boolean
           : value.kind == DATUM_NIL || is_collection(value) ? 0
                                                             : value.integer;
}

double to_real(Datum value)
{
    double number;
    if (value.kind == DATUM_STRING)
        return read_real(value.text, &number) ? number : 0;
    return value.kind == DATUM_FLOAT ? value.real : (double)to_integer(value);
}

/* The text may be a secret, so an error does not show it. "" reads as zero. */
static Datum run_parse_int(const Invocation *call)
{
    int64_t number;
    if (!read_integer(text_at(call, 0), 10, &number) || (call->variant && number < 0))
        return fail(call->run, "the text is not a whole number%s", call->variant ? " of 0 or more" : "");
    return INTEGER(number);
}

static Datum run_parse_float(const Invocation *call)
{
    double number;
    return read_real(text_at(call, 0), &number) ? REAL(number) : fail(call->run, "the text is not a number");
}

static Datum run_parse_bool(const Invocation *call)
{
    bool value = false;
    const char *text = text_at(call, 0).data;
    if (text_is_empty(text) || text_read_bool(text, &value))
        return BOOLEAN(value);
    return fail(call->run, "the text is neither true nor false");
}

static Datum combine_reals(int sign, double a, double b)
{
    return REAL(sign == '+'   ? a + b
                : sign == '-' ? a - b
                : sign == '*' ? a * b
                : sign == '/' ? a / b
                : sign == '<' ? fmin(a, b)
                              : fmax(a, b));
}

static Datum combine(Run *run, int sign, Datum left, Datum right)
{
    if (left.kind == DATUM_FLOAT || right.kind == DATUM_FLOAT)
        return combine_reals(sign, real_of(left), real_of(right));
    int64_t a = left.integer, b = right.integer;
    switch (sign) {
    case '+':
        return INTEGER((uint64_t)a + (uint64_t)b);
    case '-':
        return INTEGER((uint64_t)a - (uint64_t)b);
    case '*':
        return INTEGER((uint64_t)a * (uint64_t)b);
    case '<':
        return INTEGER(MIN(a, b));
    case '>':
        return INTEGER(MAX(a, b));
    default:
        if (b == -1)
            return INTEGER(sign == '/' ? -(uint64_t)a : 0);
        return b ? INTEGER(sign == '/' ? a / b : a % b) : fail(run, "division by zero");
    }
}

/* The piped value comes last, and is the left operand. */
static Datum run_piped(const Invocation *call)
{
    return combine(call->run, call->variant, call->arguments[1], call->arguments[0]);
}

static Datum run_fold(const Invocation *call)
{
    Datum result = call->arguments[0];
    for (size_t at = 1; at < call->count && !call->run->error; at++)
        result = combine(call->run, call->variant, result, call->arguments[at]);
    return result;
}

static Datum run_add_one(const Invocation *call)
{
    return combine(call->run, '+', call->arguments[0], INTEGER(1));
}

static Datum run_round(const Invocation *call)
{
    double real = call->arguments[0].real;
    if (call->count == 1)
        return REAL(call->variant ? ceil(real) : floor(real));
    double scale = pow(10, (double)call->arguments[1].integer);
    return REAL(round(real * scale) / scale);
}

static Datum count_from(Run *run, int64_t first, int64_t limit, int64_t step)
{
    Datum list = list_new(run);
    for (int64_t at = first; step && (step > 0 ? at < limit : at > limit) && spend(run, 1);
         at = saturating_add(at, step))
        list_add(run, list, INTEGER(at));
    return list;
}

static Datum run_loop(const Invocation *call)
{
    for (size_t at = 0; at < call->count; at++)
        if (call->arguments[at].kind != DATUM_INT && call->arguments[at].kind != DATUM_STRING)
            return fail(call->run, "argument %zu must be an integer", at + 1);
    return count_from(call->run, call->count > 1 ? to_integer(call->arguments[0]) : 0, to_integer(last_argument(call)),
                      1);
}

static Datum run_until(const Invocation *call)
{
    const Datum *given = call->arguments;
    return call->count > 1 ? count_from(call->run, given[0].integer, given[1].integer, given[2].integer)
                           : count_from(call->run, 0, given[0].integer, given[0].integer < 0 ? -1 : 1);
}

static Datum run_random_int(const Invocation *call)
{
    int64_t lowest = call->arguments[0].integer, limit = call->arguments[1].integer;
    if (limit <= lowest)
        return fail(call->run, "the range is empty");
    uint64_t bits;
    spend(call->run, 20);
    call->run->world->random(&bits, sizeof bits);
    return INTEGER((uint64_t)lowest + bits % ((uint64_t)limit - (uint64_t)lowest));
}

const Function number_builtins[] = {
    {"parseInt", "s", run_parse_int, false}, {"parseUint", "s", run_parse_int, true},
    {"parseFloat", "s", run_parse_float, 0}, {"parseBool", "s", run_parse_bool, 0},
    {"add", "nn", run_piped, '+'},           {"subtract", "nn", run_piped, '-'},
    {"multiply", "nn", run_piped, '*'},      {"divide", "nn", run_piped, '/'},
    {"modulo", "ii", run_piped, '%'},        {"minimum", "nn", run_piped, '<'},
    {"maximum", "nn", run_piped, '>'},       {"+add", "II*", run_fold, '+'},
    {"+sub", "II", run_fold, '-'},           {"+mul", "II*", run_fold, '*'},
    {"+div", "II", run_fold, '/'},           {"+mod", "II", run_fold, '%'},
    {"+min", "II*", run_fold, '<'},          {"+max +biggest", "II*", run_fold, '>'},
    {"+addf", "FF*", run_fold, '+'},         {"+subf", "FF*", run_fold, '-'},
    {"+mulf", "FF*", run_fold, '*'},         {"+divf", "FF*", run_fold, '/'},
    {"+minf", "FF*", run_fold, '<'},         {"+maxf", "FF*", run_fold, '>'},
    {"+add1", "I", run_add_one, 0},          {"+add1f", "F", run_add_one, 0},
    {"+floor", "F", run_round, false},       {"+ceil", "F", run_round, true},
    {"+round", "Fi", run_round, 0},          {"loop", "a?a", run_loop, 0},
    {"+until", "i", run_until, 0},           {"+untilStep", "iii", run_until, 0},
    {"+randInt", "ii", run_random_int, 0},   {0},
};
