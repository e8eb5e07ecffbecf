/* The functions and methods that templates call. Private to this folder. */
#pragma once

#include "lang/template/run.h"

typedef struct {
    Run *run;
    const Datum *arguments; /* as the signature says */
    size_t count;
    int variant;
} Invocation;

/* A signature has a letter for each argument; those after a "?" may be left out, and a "*" repeats the letter before
 * it any number of times, none included.
 *
 *   a anything    s a string    i an integer    n a number    b a boolean    l a list    m a map
 *   S, I, F: anything, made into a string, an integer or a float as sprig does
 *
 * No value passes for an empty list or map. A table of functions ends with zeros. */
typedef struct {
    const char *names; /* separated by spaces; a "+" stands for "sprig_" */
    const char *signature;
    Datum (*run)(const Invocation *call);
    int variant; /* tells apart the functions that share `run` */
} Function;

extern const Function text_builtins[], number_builtins[], collection_builtins[], encoding_builtins[], regex_builtins[],
    time_builtins[], data_builtins[], service_builtins[], print_builtins[];
extern const Function time_methods[], duration_methods[], scratch_methods[], items_methods[], item_methods[];

/* Fails the run if there is none. */
const Function *function_find(Run *run, const char *name);
/* NULL if there is none. A method's first argument is its receiver. */
const Function *method_find(Datum receiver, const char *name);
/* Whether this argument of `and` or `or` is its result, so that the rest must not be evaluated. */
bool function_is_decided(const Function *function, Datum argument);
/* May convert the arguments in place. */
Datum function_call(Run *run, const Function *function, Datum *arguments, size_t count);
/* What a map gives for a key that it lacks. */
Datum missing_value(Datum map);

static inline Span text_at(const Invocation *call, size_t position)
{
    return call->arguments[position].text;
}

static inline Datum last_argument(const Invocation *call)
{
    return call->arguments[call->count - 1];
}

static inline Datum result_of(const Invocation *call, const Buf *text)
{
    return string_new(call->run, span_of_buf(text));
}

/* print.c */
/* As Go's %v. */
void print_datum(Run *run, Buf *out, Datum value);
/* The same as a string, and "" for no value. */
Datum to_string(Run *run, Datum value);
/* With the fewest digits that read back the same, and an exponent below 10^lowest or from 10^highest up. */
void print_real(Buf *out, double real, int lowest, int highest);
void print_quoted(Run *run, Buf *out, Span text);

/* functions_number.c: 0 for what is no number. */
int64_t to_integer(Datum value);
double to_real(Datum value);
/* functions_time.c: by a layout of Go's. */
void print_time(Run *run, Buf *out, int64_t unix_ns, Span layout);
/* functions_text.c: at most `most` parts, unless that is negative. */
Datum split_text(Run *run, Span text, Span separator, int64_t most);
Span trim_space(Span text);
/* functions_encoding.c: with `as_floats`, every number is a float, as in Go. */
Datum parse_json(Run *run, Span text, bool as_floats);
/* yaml.c */
Datum parse_yaml(Run *run, Span text);
void print_yaml(Run *run, Buf *out, Datum value);
/* functions_data.c: the answer, or nil. If it is nil and `needed_as` names the kind of thing, the template waits. */
Datum ask(Run *run, QueryKind kind, Span subject, const char *needed_as);
/* The instances of a service. Their .Node is a name for Consul's functions, and an id for Nomad's. */
Datum ask_for_instances(Run *run, Span name, bool node_is_id);
/* Whether this names the task's region. */
bool is_own_region(Run *run, const char *name);
/* A shallow copy of a map, or an empty one. */
Datum map_copy(Run *run, Datum map, Shape shape);
/* answer_cache.c: of an answer that has JSON. It may be frozen. */
Datum answer_value(Run *run, QueryKind kind, bool node_is_id, const Answer *answer);
/* functions_service.c: gives a list of instances, and the maps in them, the shapes that Go's types have. */
Datum shape_instances(Run *run, Datum instances, bool node_is_id);
