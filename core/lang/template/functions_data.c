/* The functions that read the world: the environment, files, variables, keys and secrets. */
#include "base/data/json_writer.h"
#include "lang/template/functions.h"

static void note_missing(Run *run, const char *what, const char *name, const char *reason)
{
    /* A secret's arguments follow a line break, and may be secret too. */
    AUTO_FREE char *text = xasprintf("%s %.*s%s%s%s", what, (int)MIN(strcspn(name, "\n"), 200), name,
                                     reason ? " (" : "", text_or_empty(reason), reason ? ")" : "");
    if (run->rendering->missing.count < MOST_QUERIES_PER_TASK && !strings_contain(&run->rendering->missing, text))
        strings_add(&run->rendering->missing, text);
}

static bool is_in_task(Run *run)
{
    if (!run->world->ask)
        fail(run, "only a task's template can read that");
    return !run->error;
}

static Datum ask_in_form(Run *run, QueryKind kind, Span subject, const char *needed_as, bool node_is_id)
{
    int longest = kind >= QUERY_SECRET ? LONGEST_SECRET_SUBJECT : LONGEST_QUERY_SUBJECT;
    if (subject.size > (size_t)longest || strlen(subject.data) != subject.size)
        return fail(run, "a name has at most %d bytes, and no NUL", longest);
    AUTO_FREE char *key = xasprintf("%d %d %s", kind, node_is_id, subject.data);
    Datum *known = hash_get_text(&run->answers, key);
    if (!known && run->answers.count >= MOST_QUERIES_PER_TASK)
        fail(run, "a task's templates may read %d variables, keys and services", MOST_QUERIES_PER_TASK);
    if (!spend(run, 20) || !is_in_task(run))
        return NIL;
    const Answer *answer = run->world->ask(run->world->context, kind, subject.data);
    if (!known) {
        known = run_allocate(run, sizeof *known);
        *known = answer && answer->json ? answer_value(run, kind, node_is_id, answer) : NIL;
        hash_put_text(&run->answers, key, known);
    }
    run->rendering->unanswered |= !answer;
    if (answer && (!answer->json || (needed_as && known->kind == DATUM_NIL)))
        note_missing(run, needed_as ?: "an answer about", text_or(subject.data, "all"), answer->reason);
    return *known;
}

bool is_own_region(Run *run, const char *name)
{
    return text_equal(name, "global") ||
           (is_in_task(run) && text_equal(name, run->world->env(run->world->context, "NOMAD_REGION")));
}

/* Of PATH@NAMESPACE.REGION. A namespace's name has no dot. */
static Span without_region(Run *run, Span subject)
{
    const char *sign = strchr(subject.data, '@'), *dot = sign ? strchr(sign, '.') : NULL;
    if (!dot)
        return subject;
    if (!is_own_region(run, dot + 1))
        fail(run, "\"%.100s\" is not this cluster's region, and orch reads no other", dot + 1);
    return string_new(run, (Span){subject.data, (size_t)(dot - subject.data)}).text;
}

Datum ask(Run *run, QueryKind kind, Span subject, const char *needed_as)
{
    bool is_variable = kind == QUERY_VARIABLE || kind == QUERY_VARIABLES;
    return ask_in_form(run, kind, is_variable ? without_region(run, subject) : subject, needed_as, false);
}

Datum ask_for_instances(Run *run, Span name, bool node_is_id)
{
    return ask_in_form(run, QUERY_SERVICE, name, NULL, node_is_id);
}

Datum map_copy(Run *run, Datum map, Shape shape)
{
    Datum copy = map_new(run, shape);
    EACH_ENTRY (entry, run, map.kind == DATUM_MAP ? map : NIL)
        map_set(run, copy, entry.key, entry.value);
    return copy;
}

/* With the variant, a name that is not set is an error. */
static Datum run_env(const Invocation *call)
{
    if (!spend(call->run, 20) || !is_in_task(call->run))
        return NIL;
    const char *value = call->run->world->env(call->run->world->context, text_at(call, 0).data);
    if (text_is_empty(value) && call->variant)
        return fail(call->run, "%s is not set", text_at(call, 0).data);
    return !value && call->count > 1 ? call->arguments[1] : string_from(call->run, value);
}

static Datum run_file(const Invocation *call)
{
    Run *run = call->run;
    AUTO_BUF Buf content = {0};
    if (!spend(run, 1000) || !is_in_task(run))
        return NIL;
    AUTO_ERROR Error *error = run->world->read_file(run->world->context, text_at(call, 0).data, &content);
    if (error && error->code == ERROR_NOT_FOUND)
        note_missing(run, "the file", text_at(call, 0).data, NULL);
    else
        fail_on(run, TAKE(error));
    return result_of(call, &content);
}

static Datum metadata_of(Run *run, Datum variable)
{
    Datum metadata = map_copy(run, variable, SHAPE_METADATA);
    map_remove(run, metadata, span_of("Items"));
    EACH_ENTRY (entry, run, metadata)
        if (span_ends_with(entry.key, span_of("Time")))
            map_set(run, metadata, entry.key, (Datum){.kind = DATUM_TIME, .integer = to_integer(entry.value)});
    return metadata;
}

static Datum run_variable(const Invocation *call)
{
    Run *run = call->run;
    Datum variable = ask(run, QUERY_VARIABLE, text_at(call, 0), "the variable"), given = map_get(variable, "Items");
    Datum items = map_new(run, SHAPE_ITEMS);
    items.collection->metadata = metadata_of(run, variable);
    EACH_ENTRY (item, run, given.kind == DATUM_MAP ? given : NIL)
        map_set(run, items, item.key,
                (Datum){.kind = DATUM_STRING, .text = to_string(run, item.value).text, .item_key = item.key.data});
    return items;
}

/* The variant is the kind of query. */
static Datum run_exists(const Invocation *call)
{
    return BOOLEAN(ask(call->run, (QueryKind)call->variant, text_at(call, 0), NULL).kind != DATUM_NIL);
}

/* With the variant, it waits until there is one. */
static Datum run_variables(const Invocation *call)
{
    Span prefix = call->count ? text_at(call, 0) : span_of("");
    Datum found = ask(call->run, QUERY_VARIABLES, prefix, NULL), list = list_new(call->run);
    EACH_ENTRY (variable, call->run, found)
        list_add(call->run, list, metadata_of(call->run, variable.value));
    if (call->variant && found.kind != DATUM_NIL && !count_of(found))
        note_missing(call->run, "a variable under", prefix.data, NULL);
    return list;
}

static Datum run_key(const Invocation *call)
{
    Datum value =
        text_at(call, 0).size ? ask(call->run, QUERY_KEY, text_at(call, 0), call->count > 1 ? NULL : "the key") : NIL;
    return call->count > 1 && !is_true(value) ? call->arguments[1] : to_string(call->run, value);
}

enum {
    DEEP = 1,
    NEEDED = 2
};

static Datum run_keys(const Invocation *call)
{
    Run *run = call->run;
    Span folder = text_at(call, 0);
    Datum found = ask(run, QUERY_KEYS, folder, NULL), list = list_new(run);
    AUTO_FREE char *bare = xmemdup(folder.data, strcspn(folder.data, "@"));
    AUTO_STRINGS Strings parts = strings_split(bare, '/');
    AUTO_FREE char *prefix = strings_join(&parts, "/");
    EACH_ENTRY (entry, run, found) {
        if (found.kind != DATUM_MAP || (!(call->variant & DEEP) && strchr(entry.key.data, '/')))
            continue;
        AUTO_FREE char *path = xasprintf("%s%s%s", prefix, *prefix ? "/" : "", entry.key.data);
        Datum pair = map_new(run, SHAPE_STRUCT);
        map_set(run, pair, span_of("Key"), string_new(run, entry.key));
        map_set(run, pair, span_of("Path"), string_from(run, path));
        map_set(run, pair, span_of("Value"), entry.value);
        list_add(run, list, pair);
    }
    if (call->variant & NEEDED && found.kind != DATUM_NIL && !count_of(list))
        note_missing(run, "a key under", folder.data, NULL);
    return list;
}

/* The variant is the kind of query. */
static Datum run_secret(const Invocation *call)
{
    Run *run = call->run;
    Span path = call->count ? text_at(call, 0) : span_of("");
    if (!path.size)
        return call->variant == QUERY_SECRETS ? list_new(run) : NIL;
    if (strchr(path.data, '\n'))
        return fail(run, "a secret's path cannot have a line break");
    AUTO_BUF Buf subject = {0};
    buf_add(&subject, path.data, path.size);
    JsonWriter json = {.out = &subject};
    bool has_arguments = false;
    for (size_t at = 1; at < call->count; at++) {
        const char *argument = text_at(call, at).data, *equals = strchr(argument, '=');
        if (*argument && !equals)
            return fail(run, "each argument after the path must be KEY=VALUE");
        if (!equals)
            continue;
        if (!has_arguments) {
            buf_add_char(&subject, '\n');
            json_begin_object(&json);
        }
        has_arguments = true;
        AUTO_FREE char *spaced = xmemdup(argument, (size_t)(equals - argument));
        AUTO_FREE char *key = text_trimmed(spaced), *value = text_trimmed(equals + 1);
        json_put_string(&json, key, value);
    }
    if (has_arguments)
        json_end_object(&json);
    return ask(run, (QueryKind)call->variant, (Span){subject.data, subject.size}, "the secret");
}

static void put_deep(Run *run, Datum map, Span path, Datum value)
{
    Datum parts = split_text(run, path, span_of("/"), -1);
    EACH_ENTRY (part, run, parts) {
        const Datum *present = map_find(map, part.value.text);
        bool is_last = part_at + 1 == count_of(parts);
        if (present && (present->kind == DATUM_MAP) == is_last)
            fail(run, "\"%s\" is both a key and a folder", part.value.text.data);
        Datum inner = is_last ? value : present ? *present : map_new(run, SHAPE_PLAIN);
        map_set(run, map, part.value.text, inner);
        if (inner.kind != DATUM_MAP)
            return;
        map = inner;
    }
}

static Datum run_explode(const Invocation *call)
{
    Run *run = call->run;
    Datum given = call->arguments[0], map = map_new(run, SHAPE_PLAIN);
    EACH_ENTRY (entry, run, given) {
        if (given.kind == DATUM_MAP)
            put_deep(run, map, entry.key, entry.value);
        else
            put_deep(run, map, to_string(run, map_get(entry.value, "Key")).text, map_get(entry.value, "Value"));
    }
    return map;
}

static Datum run_by_key(const Invocation *call)
{
    Run *run = call->run;
    Datum groups = map_new(run, SHAPE_PLAIN);
    EACH_ENTRY (entry, run, call->arguments[0]) {
        Datum parts = split_text(run, to_string(run, map_get(entry.value, "Key")).text, span_of("/"), 2);
        if (count_of(parts) != 2 || entry.value.kind != DATUM_MAP)
            continue;
        const Datum *present = map_find(groups, nth(parts, 0).text);
        Datum group = present ? *present : map_new(run, SHAPE_PLAIN), pair = map_copy(run, entry.value, SHAPE_STRUCT);
        map_set(run, pair, span_of("Key"), nth(parts, 1));
        map_set(run, group, nth(parts, 1).text, pair);
        map_set(run, groups, nth(parts, 0).text, group);
    }
    return groups;
}

static Datum run_item_key(const Invocation *call)
{
    return string_from(call->run, call->arguments[0].item_key);
}

static Datum run_item_value(const Invocation *call)
{
    return to_string(call->run, call->arguments[0]);
}

/* The variant is 'k' for the keys, 'v' for the values and 't' for pairs of both. */
static Datum run_items(const Invocation *call)
{
    Run *run = call->run;
    Datum list = list_new(run);
    EACH_ENTRY (item, run, call->arguments[0]) {
        Datum pair = map_new(run, SHAPE_STRUCT), key = string_new(run, item.key), value = to_string(run, item.value);
        map_set(run, pair, span_of("K"), key);
        map_set(run, pair, span_of("V"), value);
        list_add(run, list, call->variant == 'k' ? key : call->variant == 'v' ? value : pair);
    }
    return list;
}

static Datum run_items_map(const Invocation *call)
{
    Datum map = map_new(call->run, SHAPE_PLAIN);
    EACH_ENTRY (item, call->run, call->arguments[0])
        map_set(call->run, map, item.key, to_string(call->run, item.value));
    return map;
}

/* With the variant, the whole variable: the metadata and the items. */
static Datum run_metadata(const Invocation *call)
{
    Datum whole = map_copy(call->run, call->arguments[0].collection->metadata, SHAPE_METADATA);
    if (call->variant)
        map_set(call->run, whole, span_of("Items"), call->arguments[0]);
    return whole;
}

const Function item_methods[] = {
    {"Key", "s", run_item_key, 0},
    {"Value String", "s", run_item_value, 0},
    {0},
};

const Function items_methods[] = {
    {"Keys", "m", run_items, 'k'},
    {"Values", "m", run_items, 'v'},
    {"Tuples", "m", run_items, 't'},
    {"ItemsMap", "m", run_items_map, 0},
    {"Metadata", "m", run_metadata, false},
    {"Parent", "m", run_metadata, true},
    {0},
};

const Function data_builtins[] = {
    {"env +env", "s", run_env, false},
    {"mustEnv", "s", run_env, true},
    {"envOrDefault", "ss", run_env, false},
    {"file", "s", run_file, 0},
    {"nomadVar", "s", run_variable, 0},
    {"nomadVarExists", "s", run_exists, QUERY_VARIABLE},
    {"nomadVarList", "?s", run_variables, false},
    {"nomadVarListSafe", "?s", run_variables, true},
    {"secret", "s*", run_secret, QUERY_SECRET},
    {"secrets", "s", run_secret, QUERY_SECRETS},
    {"pkiCert", "ss*", run_secret, QUERY_CERTIFICATE},
    {"key", "s", run_key, 0},
    {"keyOrDefault", "ss", run_key, 0},
    {"keyExists", "s", run_exists, QUERY_KEY},
    {"ls", "s", run_keys, 0},
    {"safeLs", "s", run_keys, NEEDED},
    {"tree", "s", run_keys, DEEP},
    {"safeTree", "s", run_keys, DEEP | NEEDED},
    {"explode", "l", run_explode, 0},
    {"explodeMap", "m", run_explode, 0},
    {"byKey", "l", run_by_key, 0},
    {0},
};
