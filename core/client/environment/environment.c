/* A task's environment, and the references that only its node can fill in. */
#include "client/environment/environment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/os/net.h"
#include "model/fit/device.h"

#define DEFAULT_DENYLIST                                                                                               \
    "NOMAD_LICENSE,CONSUL_HTTP_AUTH,CONSUL_TOKEN,CONSUL_HTTP_TOKEN,VAULT_TOKEN,AWS_ACCESS_KEY_ID,"                     \
    "AWS_SECRET_ACCESS_KEY,AWS_SESSION_TOKEN,GOOGLE_APPLICATION_CREDENTIALS"
#define ALWAYS_ALLOWED "PATH,LANG,LANGUAGE,LC_*,TZ,TERM"

enum {
    SHORT_ID_LENGTH = 8,
    MOST_META_DEPTH = 16,
    /* Meta that refers to meta can double at each step. No program could be given a variable or argument this long. */
    MOST_EXPANDED_BYTES = 1 << 20,
};

char *ints_join(const Ints *numbers)
{
    Buf text = {0};
    VEC_EACH (number, numbers)
        buf_printf(&text, "%s%" PRId64, text.size ? "," : "", number);
    return buf_take(&text);
}

/* Labels and keys may hold what a variable's name cannot. */
static char *variable_name(const char *prefix, const char *label)
{
    char *name = xasprintf("%s%s", prefix, label);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '.')
            *at = '_';
    return name;
}

static void set(Environment *environment, const char *prefix, const char *label, const char *value)
{
    AUTO_FREE char *name = variable_name(prefix, label);
    string_map_set(&environment->variables, name, text_or_empty(value));
}

static void set_int(Environment *environment, const char *prefix, const char *label, int64_t number)
{
    AUTO_FREE char *text = xasprintf("%" PRId64, number);
    set(environment, prefix, label, text);
}

const char *environment_get(const Environment *environment, const char *name, IdText *room)
{
    if (text_equal(name, "node.region"))
        return environment->region;
    if (text_after(name, "secret."))
        return string_map_get(&environment->secret_items, text_after(name, "secret."));
    const char *value = node_fact(environment->node, name, room);
    if (value)
        return value;
    const char *quoted = text_after(name, "env[\"");
    AUTO_FREE char *key = variable_name("", quoted ? quoted : name);
    if (quoted && text_ends_with(quoted, "\"]"))
        key[strlen(key) - 2] = '\0';
    value = string_map_get(&environment->variables, key);
    return value || !text_after(key, "env.") ? value : string_map_get(&environment->variables, text_after(key, "env."));
}

/* Only a plain name is a reference: "${NAME:-default}" and the like are the shell's. */
static bool is_reference(const char *name)
{
    return *name && (text_after(name, "env[\"") || !strpbrk(name, ":#%^,@!*?+=${"));
}

/* Returns NULL if the text refers to one of the variables that are still `awaited`, which may be NULL. */
static char *expand(const Environment *environment, const Environment *awaited, const char *text)
{
    AUTO_BUF Buf out = {0};
    for (const char *open, *close; (open = strstr(text, "${")) && (close = strchr(open, '}'));) {
        bool escaped = open > text && open[-1] == '$';
        buf_add(&out, text, (size_t)(open - text) - escaped);
        AUTO_FREE char *inside = xmemdup(open + 2, (size_t)(close - open) - 2);
        AUTO_FREE char *name = text_trimmed(inside);
        IdText room;
        bool is_wanted = !escaped && is_reference(name) && out.size < MOST_EXPANDED_BYTES;
        const char *value = is_wanted ? environment_get(environment, name, &room) : NULL;
        if (is_wanted && !value && awaited && environment_get(awaited, name, &room))
            return NULL;
        buf_add_text(&out, value ? value : "${");
        text = value ? close + 1 : open + 2;
    }
    buf_add_text(&out, text);
    return buf_take(&out);
}

char *environment_expand(const Environment *environment, const char *text)
{
    return text ? expand(environment, NULL, text) : NULL;
}

Value *environment_expand_value(const Environment *environment, const Value *value)
{
    ValueKind kind = value_kind(value);
    if (kind == VALUE_STRING) {
        AUTO_FREE char *text = environment_expand(environment, value->string);
        return value_string(text);
    }
    if (kind != VALUE_LIST && kind != VALUE_MAP)
        return value_copy(value);
    Value *copy = value_new(kind);
    if (kind == VALUE_LIST) {
        VEC_EACH (item, &value->list)
            value_append(copy, environment_expand_value(environment, item));
        return copy;
    }
    VEC_EACH (member, &value->map) {
        AUTO_FREE char *key = environment_expand(environment, member.key);
        value_set(copy, key, environment_expand_value(environment, member.value));
    }
    return copy;
}

static bool matches_any(const Strings *patterns, const char *name)
{
    VEC_EACH (pattern, patterns)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

static void inherit(Environment *environment, const TaskPlace *place)
{
    AUTO_FREE char *allowlist = xasprintf(ALWAYS_ALLOWED ",%s", text_or_empty(place->allowlist));
    AUTO_STRINGS Strings allowed = strings_split(allowlist, ',');
    AUTO_STRINGS Strings denied = strings_split(place->denylist ? place->denylist : DEFAULT_DENYLIST, ',');
    /* An operator's own list takes the place of the default, but does not let these out. */
    strings_add(&denied, "ORCH_TOKEN");
    strings_add(&denied, "NOMAD_TOKEN");
    for (char *const *variable = place->inherited; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        AUTO_FREE char *name = equals ? xmemdup(*variable, (size_t)(equals - *variable)) : NULL;
        if (name && !strings_contain(&denied, name) && (!place->is_isolated || matches_any(&allowed, name)))
            string_map_set(&environment->variables, name, equals + 1);
    }
}

static void add_identity(Environment *environment, const TaskPlace *place)
{
    const Alloc *alloc = place->alloc;
    const Job *job = alloc->job;
    IdText id = id_format(alloc->id);
    AUTO_FREE char *short_id = xmemdup(id.text, SHORT_ID_LENGTH), *name = alloc_name(alloc);
    const char *const pairs[][2] = {
        {"ALLOC_DIR", place->alloc_dir},
        {"TASK_DIR", place->local_dir},
        {"SECRETS_DIR", place->secrets_dir},
        {"ALLOC_ID", id.text},
        {"SHORT_ALLOC_ID", short_id},
        {"ALLOC_NAME", name},
        {"TASK_NAME", place->task->name},
        {"GROUP_NAME", alloc_group(alloc)->name},
        {"JOB_ID", job->id},
        {"JOB_NAME", job->name},
        {"JOB_PARENT_ID", job->parent_id},
        {"NAMESPACE", job->namespace_name},
        {"DC", place->node->datacenter},
        {"REGION", place->region},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!text_is_empty(pairs[i][1]))
            set(environment, "NOMAD_", pairs[i][0], pairs[i][1]);
    set_int(environment, "NOMAD_", "ALLOC_INDEX", alloc->number);
    const Gang *gang = alloc_assignment(alloc)->gang;
    if (gang) {
        set_int(environment, "ORCH_", "GANG_SIZE", gang->size);
        set(environment, "ORCH_", "GANG_HOSTS", gang->hosts);
    }
}

static void add_resources(Environment *environment, const Alloc *alloc, const Task *task)
{
    set_int(environment, "NOMAD_", "CPU_LIMIT", alloc_task_cpu_mhz(alloc, task));
    set_int(environment, "NOMAD_", "MEMORY_LIMIT", task->resources->memory_mb);
    if (alloc_task_memory_max_mb(alloc, task))
        set_int(environment, "NOMAD_", "MEMORY_MAX_LIMIT", alloc_task_memory_max_mb(alloc, task));
    const AssignedCores *cores = records_find(&alloc_assignment(alloc)->cores, task->name);
    if (cores) {
        AUTO_FREE char *list = ints_join(&cores->ids);
        set(environment, "NOMAD_", "CPU_CORES", list);
    }
}

static void append(StringMap *lists, const char *label, const char *item)
{
    const char *earlier = string_map_get(lists, label);
    AUTO_FREE char *list = xasprintf("%s%s%s", text_or_empty(earlier), earlier ? "," : "", item);
    string_map_set(lists, label, list);
}

/* Units without ids are numbered from 0 in each model, so only the longer name tells those of two models apart. */
static void add_devices(Environment *environment, const TaskPlace *place)
{
    AUTO_STRING_MAP StringMap lists = {0};
    VEC_EACH (device, &alloc_assignment(place->alloc)->devices) {
        if (!text_equal(device->task, place->task->name))
            continue;
        AUTO_STRINGS Strings ids = {0};
        for (size_t at = 0; at < device->units.count; at++)
            vec_push(&ids, assigned_unit_id(device, at, place->node));
        AUTO_FREE char *list = strings_join(&ids, ","),
                       *model = xasprintf("%s_%s_%s", device->vendor, device->type, device->name);
        append(&lists, text_or_empty(device->type), list);
        append(&lists, model, list);
    }
    VEC_EACH (pair, &lists)
        set(environment, "ORCH_DEVICES_", pair.key, pair.value);
    if (place->of_devices)
        string_map_merge(&environment->variables, place->of_devices);
}

static void add_port(Environment *environment, const TaskPlace *place, const AssignedPort *port)
{
    const char *ip = text_or_empty(port->address);
    bool is_anothers = !text_is_empty(port->task) && !text_equal(port->task, place->task->name);
    AUTO_FREE char *label =
        is_anothers ? xasprintf("%s_%s", port->task, port->label) : xstrdup(text_or_empty(port->label));
    AUTO_FREE char *outside = address_join(ip, port->value);
    int64_t inside = port->to > 0 ? port->to : port->value;
    set(environment, "NOMAD_IP_", label, ip);
    set(environment, "NOMAD_ADDR_", label, outside);
    set_int(environment, "NOMAD_PORT_", label, inside);
    if (is_anothers)
        return;
    set(environment, "NOMAD_HOST_IP_", label, ip);
    set(environment, "NOMAD_HOST_ADDR_", label, outside);
    set_int(environment, "NOMAD_HOST_PORT_", label, port->value);
    set_int(environment, "NOMAD_ALLOC_PORT_", label, inside);
    if (text_is_empty(place->address))
        return;
    AUTO_FREE char *own = address_join(place->address, inside);
    set(environment, "NOMAD_ALLOC_INTERFACE_", label, "eth0");
    set(environment, "NOMAD_ALLOC_IP_", label, place->address);
    set(environment, "NOMAD_ALLOC_ADDR_", label, own);
}

/* Moves to the environment each variable that refers to no other that is awaited. Returns whether there was any. */
static bool resolve_some(Environment *environment, Environment *awaited, bool forced)
{
    AUTO_STRING_MAP StringMap ready = {0}, rest = {0};
    VEC_EACH (pair, &awaited->variables) {
        AUTO_FREE char *value = expand(environment, forced ? NULL : awaited, text_or_empty(pair.value));
        string_map_set(value ? &ready : &rest, pair.key, value ?: pair.value);
    }
    string_map_merge(&environment->variables, &ready);
    string_map_free(&awaited->variables);
    string_map_merge(&awaited->variables, &rest);
    return ready.count > 0;
}

static void add_meta(Environment *environment, const Alloc *alloc, const Task *task)
{
    AUTO_STRING_MAP StringMap meta = {0}, named = {0};
    if (alloc->job->parameterized)
        VEC_EACH (key, &alloc->job->parameterized->meta_optional)
            string_map_set(&meta, key, "");
    string_map_merge(&meta, &alloc->job->meta);
    string_map_merge(&meta, &alloc_group(alloc)->meta);
    string_map_merge(&meta, &task->meta);
    VEC_EACH (pair, &meta) {
        AUTO_FREE char *key = environment_expand(environment, pair.key);
        string_map_set(&named, key, pair.value);
    }
    /* Each key is there in capitals too, unless another key is spelled so. */
    AUTO_ENVIRONMENT Environment awaited = {.node = environment->node};
    VEC_EACH (pair, &named) {
        AUTO_FREE char *capitals = xstrdup(pair.key);
        for (char *at = capitals; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        set(&awaited, "NOMAD_META_", pair.key, pair.value);
        if (!string_map_get(&named, capitals))
            set(&awaited, "NOMAD_META_", capitals, pair.value);
    }
    for (int depth = 0; depth < MOST_META_DEPTH && resolve_some(environment, &awaited, false); depth++)
        continue;
    resolve_some(environment, &awaited, true); /* In a circle, the references stay as they are. */
}

static void add_rendered(Environment *environment, const TaskPlace *place)
{
    if (place->rendered)
        VEC_EACH (pair, place->rendered)
            set(environment, "", pair.key, pair.value);
}

Environment environment_build(const TaskPlace *place)
{
    Environment environment = {.node = place->node, .region = place->region};
    inherit(&environment, place);
    add_identity(&environment, place);
    if (place->credentials)
        string_map_merge(&environment.variables, place->credentials);
    if (place->secret_items)
        string_map_merge(&environment.secret_items, place->secret_items);
    add_resources(&environment, place->alloc, place->task);
    add_devices(&environment, place);
    VEC_EACH (port, &alloc_assignment(place->alloc)->ports)
        add_port(&environment, place, port);
    add_meta(&environment, place->alloc, place->task);

    add_rendered(&environment, place);

    /* The task's own variables see all of the above, but not each other, since a map has no order. */
    AUTO_STRING_MAP StringMap own = {0};
    VEC_EACH (pair, &place->task->env) {
        AUTO_FREE char *key = environment_expand(&environment, pair.key),
                       *value = environment_expand(&environment, pair.value);
        string_map_set(&own, key, value);
    }
    VEC_EACH (pair, &own)
        set(&environment, "", pair.key, pair.value);
    add_rendered(&environment, place); /* which override the task's own */
    if (place->of_devices)             /* or a job could name units that it was not given */
        string_map_merge(&environment.variables, place->of_devices);
    return environment;
}

void environment_free(Environment *environment)
{
    string_map_free(&environment->variables);
    string_map_free(&environment->secret_items);
}
