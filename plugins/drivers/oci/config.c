/* Works out how to run a container, from its task's config and its image's. */
#include <limits.h>

#include "drivers/oci/oci.h"
#include "drivers/oci/store.h"
#include "orch/util/etc.h"

#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The keys that only an engine can honour in full, each with the values that need none. */
static const struct {
    const char *key, *honoured, *advice;
} limited_keys[] = {
    {"runtime", "runc crun", "it has no other runtime; a GPU comes by a `device` block"},
    {"volume_driver", "local", "it has only local volumes"},
    {"storage_opt", "", "it has no storage driver"},
    {"network_aliases", "", "it resolves no container's name; use a `service`"},
    {"ipv4_address", "", "the network chooses the address"},
    {"ipv6_address", "", "the network chooses the address"},
    {"mac_address", "", "the network chooses the address"},
    {"pid_mode", "host private", "it takes host or private"},
    {"ipc_mode", "host private shareable", "it takes host or private"},
    {"uts_mode", "host private", "it takes host or private"},
    {"userns_mode", "host", "it maps no users"},
    {"cgroupns", "host private", "it takes host or private"},
    {"isolation", "default process", "it has only Linux's"},
    {"userns", "host", "it maps no users"},
    {"apparmor_profile", "unconfined", "it applies no profile"},
    {"socket", "default", "it has no engine to choose"},
    {"os", "linux", "it runs only Linux's images"},
    {"arch", "", "it takes the node's own build; name another by its digest"},
    {"variant", "", "it takes the node's own build; name another by its digest"},
};

bool refuse_key(OrchCall *call, const char *key, const char *value, const char *advice)
{
    return orch_fail(call, ORCH_INVALID, "the oci driver cannot honour %s%s%s%s: %s", key, value ? " = \"" : "",
                     value ?: "", value ? "\"" : "", advice);
}

static bool check_keys(OrchCall *call, const OrchValue *config)
{
    for (size_t i = 0; i < ORCH_COUNT_OF(limited_keys); i++) {
        const char *key = limited_keys[i].key, *value = orch_get_nonempty(config, key);
        if (value ? !orch_has_word(limited_keys[i].honoured, " ", value) : orch_first(orch_get(config, key)) != NULL)
            return refuse_key(call, key, value, limited_keys[i].advice);
    }
    const OrchValue *logging = orch_get(config, "logging");
    const char *type = orch_get_nonempty(logging, "type") ?: orch_get_nonempty(logging, "driver");
    if (type && !orch_has_word("json-file local nomad k8s-file", " ", type))
        return refuse_key(call, "logging.type", type, "output goes only to the task's own logs");
    if (orch_get_bool(config, "advertise_ipv6_address"))
        return refuse_key(call, "advertise_ipv6_address", NULL,
                          "give the group a network, and the service address_mode = \"alloc_ipv6\"");
    const char *mode = orch_get_nonempty(config, "network_mode");
    return !mode || !strchr(mode, ':') ||
           refuse_key(call, "network_mode", mode, "tasks share a network by their group's");
}

static bool decode_security(OrchCall *call, const OrchValue *config, OrchImageSandbox *sandbox)
{
    ORCH_EACH (item, orch_get(config, "security_opt")) {
        ORCH_AUTO_FREE char *option = orch_format("%s", item->string);
        option[strcspn(option, ":=")] = strpbrk(option, ":=") ? '=' : '\0';
        if (orch_has_word("no-new-privileges no-new-privileges=true", " ", option))
            sandbox->no_new_privileges = true;
        else if (orch_equal(option, "seccomp=unconfined"))
            sandbox->no_filter = true;
        else if (!orch_has_word("no-new-privileges=false apparmor=unconfined label=disable", " ", option))
            return refuse_key(call, "security_opt", item->string,
                              "it has one filter on system calls, and applies no other profile or label");
    }
    return true;
}

static bool is_mode(const OrchTask *task, const char *key, const char *mode)
{
    return orch_equal(orch_get_string(task->config, key), mode);
}

bool has_default_network(const OrchTask *task)
{
    const char *mode = orch_get_nonempty(task->config, "network_mode");
    return !mode || orch_has_word("bridge default", " ", mode);
}

bool plan_ask_for_network(void *self, OrchCall *call, const OrchTask *task, OrchNetworkRequest *request)
{
    (void)self;
    if (is_mode(task, "network_mode", "host") || is_mode(task, "network_mode", "none") ||
        (task->network_namespace && has_default_network(task)))
        return true;
    if (!check_keys(call, task->config) || !orch_container_check_ports(call, task, false))
        return false;
    const char *name = orch_get_string(task->config, "network_mode");
    ORCH_AUTO_FREE char *mode =
        has_default_network(task) ? orch_format("bridge") : orch_format("%s%s", strchr(name, '/') ? "" : "cni/", name);
    request->ask(request, mode,
                 has_default_network(task)
                     ? "install the CNI plugins (containernetworking-plugins), or set network_mode = \"host\""
                     : "network_mode must be bridge, host, none, or the name of a CNI network");
    /* A group's namespace has its ports already. */
    for (const OrchPort *const *port = task->ports; *port && !task->network_namespace; port++)
        if (orch_container_port(task, *port))
            request->publish(request, (*port)->label, orch_container_port(task, *port));
    return true;
}

static bool decode_network(OrchCall *call, const OrchTask *task, Plan *plan)
{
    bool is_host = is_mode(task, "network_mode", "host"), is_none = is_mode(task, "network_mode", "none");
    bool is_in_group = task->network_namespace && !task->has_own_network;
    const char *given = orch_get_nonempty(task->config, "hostname");
    char node_name[HOST_NAME_MAX + 1] = "";
    gethostname(node_name, HOST_NAME_MAX);
    plan->sandbox.network_namespace = is_host || is_none ? NULL : task->network_namespace;
    plan->sandbox.no_network = !is_host;
    if (is_mode(task, "uts_mode", "host") && given)
        return orch_fail(call, ORCH_INVALID, "hostname cannot be set, since uts_mode = \"host\" shares the host's");
    if (given || is_mode(task, "uts_mode", "host") || (is_host && !task->hostname))
        plan->hostname = orch_format("%s", given ?: node_name);
    else
        plan->hostname = is_in_group || task->hostname ? orch_container_hostname(task)
                                                       : orch_format("%.8s%.4s", task->run_id, task->alloc_id);
    plan->sandbox.hostname = is_mode(task, "uts_mode", "host") ? NULL : plan->hostname;
    return orch_container_check_ports(call, task, is_in_group);
}

bool plan_decode(const Oci *driver, OrchCall *call, const OrchTask *task, Plan *plan)
{
    *plan = (Plan){.sandbox = {
                       .launcher = LAUNCHER,
                       .container = &plan->container,
                       .env = &plan->env,
                       .layers = &plan->layers,
                       .host_pids = is_mode(task, "pid_mode", "host"),
                       .host_ipc = is_mode(task, "ipc_mode", "host"),
                       .cgroup_namespace = orch_get_nonempty(task->config, "cgroupns"),
                       .no_pivot_root = orch_get_bool(driver->settings, "no_pivot_root"),
                   }};
    return check_keys(call, task->config) && decode_security(call, task->config, &plan->sandbox) &&
           orch_container_decode(call, "oci", driver->settings, task, &plan->container) && podman_decode(call, plan) &&
           decode_network(call, task, plan);
}

static void add_all(OrchStrings *strings, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        orch_strings_add(strings, "%s", json_string_value(json_array_get(list, i)) ?: "");
}

/* An entry point of the task's own takes the place of the image's command too, and [""] stands for none. */
static bool apply_command(OrchCall *call, const json_t *config, Plan *plan)
{
    const OrchValue *entrypoint = orch_get(plan->container.task->config, "entrypoint");
    const OrchStrings *command = &plan->container.command;
    ORCH_EACH (word, entrypoint)
        if (*word->string || orch_count(entrypoint) > 1)
            orch_strings_add(&plan->argv, "%s", word->string);
    if (!entrypoint)
        add_all(&plan->argv, json_object_get(config, "Entrypoint"));
    for (size_t i = 0; i < command->count; i++)
        orch_strings_add(&plan->argv, "%s", command->items[i]);
    if (command->count == 0 && !orch_first(entrypoint))
        add_all(&plan->argv, json_object_get(config, "Cmd"));
    return plan->argv.count > 0 ||
           orch_fail(call, ORCH_INVALID, "the image names nothing to run, so the task needs a `command`");
}

static void apply_env(const json_t *config, Plan *plan)
{
    ORCH_AUTO_STRINGS OrchStrings all = {0};
    orch_strings_add(&all, DEFAULT_PATH);
    orch_strings_add(&all, "HOSTNAME=%s", plan->hostname);
    if (orch_get_bool(plan->container.task->config, "tty"))
        orch_strings_add(&all, "TERM=xterm");
    add_all(&all, json_object_get(config, "Env"));
    for (size_t i = 0; i < plan->container.env.count; i++)
        orch_strings_add(&all, "%s", plan->container.env.items[i]);
    /* An object keeps the last value of each name, in time that is linear in a long list. */
    json_auto_t *latest = json_object();
    for (size_t i = 0; i < all.count; i++)
        if (strchr(all.items[i], '='))
            json_object_setn_new_nocheck(latest, all.items[i], strcspn(all.items[i], "="), json_integer((json_int_t)i));
    for (void *at = json_object_iter(latest); at; at = json_object_iter_next(latest, at))
        orch_strings_add(&plan->env, "%s", all.items[json_integer_value(json_object_iter_value(at))]);
}

bool plan_apply_image(const Oci *driver, OrchCall *call, const json_t *image, Plan *plan)
{
    const OrchTask *task = plan->container.task;
    const json_t *config = json_object_get(image, "config"), *layers = json_object_get(image, "layers");
    const char *work_dir =
        orch_get_nonempty(task->config, "work_dir") ?: orch_get_nonempty(task->config, "working_dir");
    if (work_dir && *work_dir != '/')
        return orch_fail(call, ORCH_INVALID, "work_dir must be an absolute path, not \"%s\"", work_dir);
    work_dir = work_dir ?: orch_json_text(config, "WorkingDir");
    plan->sandbox.work_dir = plan->work_dir = orch_format("%s%s", *work_dir == '/' ? "" : "/", work_dir);
    plan->sandbox.user = task->user ?: orch_json_text(config, "User");
    for (size_t i = json_array_size(layers); i-- > 0;)
        orch_strings_add(&plan->layers, "%s/" LAYERS "/%s", driver->host->data_dir,
                         json_string_value(json_array_get(layers, i)));
    apply_env(config, plan);
    return apply_command(call, config, plan);
}

void plan_free(Plan *plan)
{
    orch_container_free(&plan->container);
    orch_strings_free(&plan->argv);
    orch_strings_free(&plan->env);
    orch_strings_free(&plan->layers);
    free(plan->hostname);
    free(plan->work_dir);
}
