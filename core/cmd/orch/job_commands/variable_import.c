/* `var import`: stores the keys that `consul kv export` wrote as variables, where templates and the Consul API find
 * them under their old names. It checks every key before it stores any. */
#include "base/data/hash.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"
#include "model/cluster/key_places.h"
#include "model/cluster/variable.h"

enum {
    PROBLEMS_SHOWN = 10,
    LARGEST_FILE_BYTES = 256 << 20,
};

/* A variable as it is to be. */
typedef struct {
    char *path;
    json_t *items; /* NULL until it is read */
    size_t bytes;
    int64_t index; /* 0 for a new one */
    bool has_changed;
} Target;

typedef struct {
    Cli *cli;
    Hash by_path;
    VEC(Target *) targets;
    Strings problems;
    int64_t stored, unchanged, with_flags;
} Import;

static void import_free(Import *import)
{
    VEC_EACH (target, &import->targets) {
        free(target->path);
        json_decref(target->items);
        free(target);
    }
    vec_free(&import->targets);
    hash_free(&import->by_path);
    strings_free(&import->problems);
}

static Target *add_target(Import *import, const char *path, json_t *items)
{
    Target *target = NEW(Target);
    *target = (Target){xstrdup(path), .items = items};
    hash_put_text(&import->by_path, path, target);
    vec_push(&import->targets, target);
    return target;
}

/* Gives NULL for a variable that neither exists nor is planned. */
static Error *find_target(Import *import, const char *path, Target **found)
{
    Target *target = *found = hash_get_text(&import->by_path, path);
    if (!target || target->items)
        return NULL;
    AUTO_JSON json_t *variable = NULL;
    TRY(remote_get(import->cli, &variable, "/v1/var/%s", path));
    json_t *items = json_object_get(variable, "Items");
    target->items = json_is_object(items) ? json_incref(items) : json_object();
    target->index = get_int(variable, "ModifyIndex");
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at))
        target->bytes += strlen(json_object_iter_key(at)) + json_string_length(json_object_iter_value(at));
    return NULL;
}

static void refuse(Import *import, const char *key, const char *why)
{
    vec_push(&import->problems, xasprintf("\"%s\" %s", key, why));
}

static bool try_to_set(Import *import, Target *target, const char *item, const char *value)
{
    const json_t *old = json_object_get(target->items, item);
    size_t bytes = target->bytes + strlen(value) + (old ? -json_string_length(old) : strlen(item));
    if (bytes > VARIABLE_MOST_BYTES)
        return false;
    json_object_set_new(target->items, item, json_string(value));
    target->bytes = bytes;
    target->has_changed = true;
    import->stored++;
    return true;
}

/* A key that exists stays where it is. A new one goes in the best of its places that has room. */
static Error *plan_key(Import *import, const char *key, const char *value)
{
    AUTO_FREE char *name = xasprintf(KEYS_FOLDER "/%s", key);
    AUTO_KEY_PLACES KeyPlaces all = {0};
    AUTO_VEC KeyPlaces places = {0};
    key_places_add(&all, name);
    VEC_EACH (place, &all)
        if (!text_equal(place.item, WHOLE_ITEM) || text_equal(place.path, name))
            vec_push(&places, place);
    Target *target;
    VEC_EACH (place, &places) {
        TRY(find_target(import, place.path, &target));
        const char *present = target ? json_string_value(json_object_get(target->items, place.item)) : NULL;
        if (!present)
            continue;
        if (text_equal(present, value))
            import->unchanged++;
        else if (!cli_switch(import->cli, "force"))
            refuse(import, key, "has another value already; give -force to replace that");
        else if (!try_to_set(import, target, place.item, value))
            refuse(import, key, "would take the variable that holds it past 64 KiB");
        return NULL;
    }
    VEC_EACH (place, &places) {
        TRY(find_target(import, place.path, &target));
        if (try_to_set(import, target ?: add_target(import, place.path, json_object()), place.item, value))
            return NULL;
    }
    refuse(import, key, "does not fit in a variable, which holds 64 KiB");
    return NULL;
}

static Error *plan_entry(Import *import, const json_t *entry)
{
    const char *key = json_string_value(json_object_get(entry, "key"));
    const json_t *encoded = json_object_get(entry, "value");
    if (text_is_empty(key) || !(json_is_string(encoded) || json_is_null(encoded)))
        return error_new(ERROR_INVALID,
                         "it is not what \"consul kv export\" writes: an entry lacks \"key\" or \"value\"");
    AUTO_BUF Buf value = {0};
    TRY_WRAP(base64_decode(&value, text_or_empty(json_string_value(encoded)), json_string_length(encoded)),
             "the value of \"%s\"", key);
    import->with_flags += json_number_value(json_object_get(entry, "flags")) != 0;
    if (strlen(buf_text(&value)) != value.size || !utf8_is_valid(buf_text(&value), value.size))
        refuse(import, key, "is not text, as an item must be");
    else if (value.size || !text_ends_with(key, "/")) /* Otherwise it only marks a folder. */
        return plan_key(import, key, buf_text(&value));
    return NULL;
}

static Error *plan(Import *import, const char *file)
{
    AUTO_BUF Buf text = {0};
    TRY(cli_read_large_input(file, LARGEST_FILE_BYTES, &text));
    json_error_t problem;
    /* Flags have 64 bits, with no sign. */
    AUTO_JSON json_t *entries = json_loadb(buf_text(&text), text.size, JSON_DECODE_INT_AS_REAL, &problem);
    if (!json_is_array(entries))
        return error_new(ERROR_INVALID, "%s: it is not what \"consul kv export\" writes: %s", file,
                         entries ? "that is a list" : problem.text);
    AUTO_JSON json_t *present = NULL;
    TRY(remote_get(import->cli, &present, "/v1/vars?prefix=%s", KEYS_FOLDER));
    JSON_EACH (variable, present)
        add_target(import, get_text(variable, "Path"), NULL);
    JSON_EACH (entry, entries)
        TRY_WRAP(plan_entry(import, entry), "%s", file);
    size_t count = import->problems.count;
    if (!count)
        return NULL;
    AUTO_FREE char *shown =
        strings_join(&(Strings){import->problems.items, .count = MIN(count, PROBLEMS_SHOWN)}, "\n  ");
    return error_new(ERROR_INVALID, "nothing was stored, because of %zu of the keys in %s:\n  %s%s", count, file, shown,
                     count > PROBLEMS_SHOWN ? "\n  ..." : "");
}

static Error *store(const Import *import, const Target *target)
{
    AUTO_ERROR Error *error = remote_put(import->cli, BODY("{sO}", "Items", target->items), NULL, "/v1/var/%s?cas=%s",
                                         target->path, NUM(target->index));
    /* The words of a conflict are the variable, with its secrets. */
    bool is_conflict = error && error->code == ERROR_CONFLICT;
    return error ? error_new(error->code, "cannot store the variable %s: %s. Import the file again to store the rest",
                             target->path, is_conflict ? "it is locked, or has just been changed" : error->message)
                 : NULL;
}

static Error *variable_import(Cli *cli)
{
    if (!cli_switch(cli, "consul"))
        return cli_misuse(cli, "give -consul, to say that the file comes from \"consul kv export\"");
    CLEANUP(import_free) Import import = {.cli = cli};
    const char *file = cli_argument(cli, 0);
    TRY(plan(&import, file + (*file == '@')));
    int64_t variables = 0;
    VEC_EACH (target, &import.targets) {
        if (target->has_changed)
            TRY(store(&import, target));
        variables += target->has_changed;
    }
    if (import.with_flags) {
        AUTO_FREE char *warning = xasprintf("the flags of %s of the keys are not kept", NUM(import.with_flags));
        print_warning(warning);
    }
    say("Keys stored: %s. Keys that were there already: %s. Variables written under " KEYS_FOLDER "/: %s.",
        NUM(import.stored), NUM(import.unchanged), NUM(variables));
    return NULL;
}

const Command variable_import_commands[] = {
    {"var import", "FILE", "Store Consul's keys as variables",
     "FILE is what \"consul kv export\" wrote, or - for standard input. The key a/b/c becomes the item c of the "
     "variable consul/a/b, which every task of the namespace may read. Other items of that variable stay. If any key "
     "cannot be stored, none is.",
     FLAGS(SWITCH("consul", "The file comes from Consul."),
           SWITCH("force", "Replace the keys that have another value already.")),
     .run = variable_import},
    {0},
};
