/* Finds and calls functions; and those that belong to the language itself. */
#include <inttypes.h>

#include "lang/template/syntax.h"

enum {
    LESS = 1,
    SAME = 2,
    MORE = 4
};

static Datum run_and_or(const Invocation *call)
{
    return last_argument(call);
}

bool function_is_decided(const Function *function, Datum argument)
{
    return function->run == run_and_or && is_true(argument) == function->variant;
}

static Datum run_not(const Invocation *call)
{
    return BOOLEAN(!is_true(call->arguments[0]));
}

static bool are_comparable(Run *run, Datum a, Datum b)
{
    if (a.kind != b.kind && !(is_number(a) && is_number(b)))
        fail(run, "cannot compare %s with %s", kind_name(a.kind), kind_name(b.kind));
    return !run->error;
}

static Datum run_equal(const Invocation *call)
{
    Datum first = call->arguments[0];
    for (size_t at = 1; at < call->count; at++) {
        Datum other = call->arguments[at];
        if ((first.kind == DATUM_NIL || other.kind == DATUM_NIL || are_comparable(call->run, first, other)) &&
            are_equal(call->run, first, other))
            return BOOLEAN(call->variant);
    }
    return BOOLEAN(!call->variant);
}

static Datum run_order(const Invocation *call)
{
    Datum a = call->arguments[0], b = call->arguments[1];
    if (!are_comparable(call->run, a, b) || a.kind == DATUM_NIL || a.kind == DATUM_BOOL || is_collection(a))
        return fail(call->run, "%s has no order", kind_name(a.kind));
    int order = a.kind == DATUM_STRING                           ? span_compare(a.text, b.text)
                : a.kind == DATUM_FLOAT || b.kind == DATUM_FLOAT ? COMPARE(real_of(a), real_of(b))
                                                                 : COMPARE(a.integer, b.integer);
    return BOOLEAN(call->variant & (order < 0 ? LESS : order ? MORE : SAME));
}

static Datum run_len(const Invocation *call)
{
    Datum value = call->arguments[0];
    if (value.kind != DATUM_STRING && !is_collection(value))
        return fail(call->run, "%s has no length", kind_name(value.kind));
    return INTEGER(value.kind == DATUM_STRING ? value.text.size : count_of(value));
}

Datum missing_value(Datum map)
{
    Shape shape = map.collection->shape;
    return shape == SHAPE_STRINGS || shape == SHAPE_ITEMS
               ? (Datum){.kind = DATUM_STRING, .text = span_of(""), .item_key = shape == SHAPE_ITEMS ? "" : NULL}
               : NIL;
}

static Datum index_once(Run *run, Datum value, Datum key)
{
    if (value.kind == DATUM_MAP && key.kind == DATUM_STRING) {
        const Datum *found = map_find(value, key.text);
        return found ? *found : missing_value(value);
    }
    if ((value.kind != DATUM_LIST && value.kind != DATUM_STRING) || key.kind != DATUM_INT)
        return fail(run, "cannot index %s with %s", kind_name(value.kind), kind_name(key.kind));
    size_t length = value.kind == DATUM_LIST ? count_of(value) : value.text.size;
    if (key.integer < 0 || key.integer >= (int64_t)length)
        return fail(run, "%" PRId64 " is out of range, since the length is %zu", key.integer, length);
    return value.kind == DATUM_LIST ? nth(value, (size_t)key.integer) : INTEGER((uint8_t)value.text.data[key.integer]);
}

static Datum run_index(const Invocation *call)
{
    Datum value = call->arguments[0];
    for (size_t at = 1; at < call->count; at++)
        value = index_once(call->run, value, call->arguments[at]);
    return value;
}

static Datum run_slice(const Invocation *call)
{
    Datum value = call->arguments[0];
    if (value.kind != DATUM_LIST && value.kind != DATUM_STRING)
        return fail(call->run, "cannot slice %s", kind_name(value.kind));
    int64_t length = (int64_t)(value.kind == DATUM_LIST ? count_of(value) : value.text.size);
    int64_t from = call->count > 1 ? call->arguments[1].integer : 0;
    int64_t to = call->count > 2 ? call->arguments[2].integer : length;
    if (from < 0 || from > to || to > length)
        return fail(call->run, "%" PRId64 " to %" PRId64 " is out of range, since the length is %" PRId64, from, to,
                    length);
    if (value.kind == DATUM_STRING)
        return string_new(call->run, (Span){value.text.data + from, (size_t)(to - from)});
    Datum part = list_new(call->run);
    for (int64_t at = from; at < to; at++)
        list_add(call->run, part, nth(value, (size_t)at));
    return part;
}

static Datum run_call(const Invocation *call)
{
    return fail(call->run, "%s is not a function", kind_name(call->arguments[0].kind));
}

static Datum run_execute(const Invocation *call)
{
    AUTO_BUF Buf out = {0};
    execute_named(call->run, text_at(call, 0), call->count > 1 ? call->arguments[1] : NIL, &out);
    return result_of(call, &out);
}

static Datum run_fail(const Invocation *call)
{
    return fail(call->run, "%s", text_at(call, 0).data);
}

static const Function language_builtins[] = {
    {"and", "aa*", run_and_or, false},
    {"or", "aa*", run_and_or, true},
    {"not", "a", run_not, 0},
    {"eq", "aaa*", run_equal, true},
    {"ne", "aa", run_equal, false},
    {"lt", "aa", run_order, LESS},
    {"le", "aa", run_order, LESS | SAME},
    {"gt", "aa", run_order, MORE},
    {"ge", "aa", run_order, MORE | SAME},
    {"len", "a", run_len, 0},
    {"index", "aa*", run_index, 0},
    {"slice +slice", "a?iii", run_slice, 0},
    {"call", "aa*", run_call, 0},
    {"executeTemplate", "s?a", run_execute, 0},
    {"+fail", "s", run_fail, 0},
    {0},
};

static const Function *const tables[] = {language_builtins, print_builtins,  data_builtins,       service_builtins,
                                         text_builtins,     number_builtins, collection_builtins, encoding_builtins,
                                         regex_builtins,    time_builtins};

static const struct {
    const char *names, *reason;
} refused[] = {
    {"connect caRoots caLeaf", "orch has no Consul Connect service mesh"},
    {"node nodes datacenters peerings partitions exportedServices",
     "orch's registry has only services; use service, or env for this node's attributes"},
    {"plugin writeToFile", "a template may not run programs, or write any file but its own"},
    {"sockaddr", "a template cannot see the node's interfaces; use env \"attr.unique.network.ip-address\""},
};

static bool is_among(const char *names, const char *name)
{
    const char *sprig = text_after(name, "sprig_");
    for (const char *at = names; *at; at += strspn(at, " ")) {
        const char *wanted = *at == '+' ? sprig : name;
        at += *at == '+';
        size_t length = strcspn(at, " ");
        if (wanted && strncmp(at, wanted, length) == 0 && !wanted[length])
            return true;
        at += length;
    }
    return false;
}

static const Function *find_in(const Function *table, const char *name)
{
    for (; table->names; table++)
        if (is_among(table->names, name))
            return table;
    return NULL;
}

/* Only names of about the right length are worth comparing. */
static void offer_names(Run *run, Suggestion *suggestion, const char *names)
{
    size_t typed = strlen(suggestion->typed);
    for (const char *at = names; *at; at += strspn(at, " ")) {
        const char *prefix = *at == '+' ? "sprig_" : "";
        at += *at == '+';
        size_t length = strcspn(at, " "), whole = strlen(prefix) + length;
        if (whole + 2 >= typed && whole <= typed + 2) {
            char *name = run_allocate(run, whole + 1);
            memcpy(stpcpy(name, prefix), at, length);
            suggestion_offer(suggestion, name);
        }
        at += length;
    }
}

static const Function *find_anywhere(const char *name)
{
    const Function *found = NULL;
    for (size_t at = 0; !found && at < COUNT_OF(tables); at++)
        found = find_in(tables[at], name);
    return found;
}

static void refuse_unknown(Run *run, const char *name)
{
    for (size_t at = 0; at < COUNT_OF(refused); at++)
        if (is_among(refused[at].names, name))
            fail(run, "the function \"%s\" is not offered: %s", name, refused[at].reason);
    if (run->takes_any_function)
        return;
    Suggestion suggestion = {.typed = name};
    for (size_t at = 0; at < COUNT_OF(tables); at++)
        for (const Function *function = tables[at]; function->names; function++)
            offer_names(run, &suggestion, function->names);
    AUTO_FREE char *prefixed = xasprintf("sprig_%s", name);
    const char *best = find_anywhere(prefixed) ? prefixed : suggestion.best;
    if (best)
        fail(run, "the function \"%s\" is not defined; did you mean \"%s\"?", name, best);
    fail(run, "the function \"%s\" is not defined", name);
}

const Function *function_find(Run *run, const char *name)
{
    const Function *found = hash_get_text(&run->functions, name) ?: find_anywhere(name);
    if (found)
        hash_put_text(&run->functions, name, (void *)found);
    else
        refuse_unknown(run, name);
    return found;
}

const Function *method_find(Datum receiver, const char *name)
{
    Shape shape = receiver.kind == DATUM_MAP ? receiver.collection->shape : SHAPE_PLAIN;
    const Function *table = receiver.kind == DATUM_TIME       ? time_methods
                            : receiver.kind == DATUM_DURATION ? duration_methods
                            : receiver.item_key               ? item_methods
                            : shape == SHAPE_ITEMS            ? items_methods
                            : shape == SHAPE_SCRATCH          ? scratch_methods
                                                              : NULL;
    return table ? find_in(table, name) : NULL;
}

static void convert(Run *run, char letter, Datum *value, size_t position)
{
    static const char letters[] = "sinblm";
    static const DatumKind kinds[] = {DATUM_STRING, DATUM_INT, DATUM_FLOAT, DATUM_BOOL, DATUM_LIST, DATUM_MAP};
    if (value->kind == DATUM_STRING)
        spend(run, value->text.size / 32);
    if (letter == 'S' || letter == 'I' || letter == 'F')
        *value = letter == 'S'   ? to_string(run, *value)
                 : letter == 'I' ? INTEGER(to_integer(*value))
                                 : REAL(to_real(*value));
    else if (value->kind == DATUM_NIL && (letter == 'l' || letter == 'm'))
        *value = letter == 'l' ? list_new(run) : map_new(run, SHAPE_PLAIN);
    const char *strict = strchr(letters, letter);
    if (strict && value->kind != kinds[strict - letters] && !(letter == 'n' && is_number(*value)))
        fail(run, "argument %zu must be %s, not %s", position + 1,
             letter == 'n' ? "a number" : kind_name(kinds[strict - letters]), kind_name(value->kind));
}

static void fit_arguments(Run *run, const char *signature, Datum *arguments, size_t count)
{
    size_t least = strcspn(signature, "?*"), most = strlen(signature) - (signature[least] == '?');
    if (signature[least] == '*') {
        least--;
        most = SIZE_MAX;
    }
    if (count < least || count > most)
        fail(run, "it takes %s%zu argument%s, not %zu",
             least == most   ? ""
             : count < least ? "at least "
                             : "at most ",
             count < least ? least : most, (count < least ? least : most) == 1 ? "" : "s", count);
    for (size_t at = 0; at < count && !run->error; at++) {
        signature += *signature == '?';
        convert(run, *signature, &arguments[at], at);
        signature += signature[1] != '*';
    }
}

Datum function_call(Run *run, const Function *function, Datum *arguments, size_t count)
{
    char name[48];
    bool is_sprig = *function->names == '+';
    const char *first = function->names + is_sprig;
    size_t length = strcspn(first, " ");
    *(char *)mempcpy(stpcpy(name, is_sprig ? "sprig_" : ""), first, length) = '\0';
    run->function = name;
    fit_arguments(run, function->signature, arguments, count);
    Datum result = run->error ? NIL : function->run(&(Invocation){run, arguments, count, function->variant});
    run->function = NULL;
    return run->error ? NIL : result;
}
