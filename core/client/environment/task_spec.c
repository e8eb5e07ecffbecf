/* Turns a task into what its driver is told. */
#include "client/environment/task_spec.h"

#include <unistd.h>

#include "client/environment/network.h"
#include "model/job/identities.h"
#include "plugin/host/export.h"
#include "plugin/host/schema.h"
#include "plugin/interfaces/driver.h"

Environment task_environment(const TaskRunner *runner, bool host_paths)
{
    return task_environment_with(runner, host_paths, runner->template_env);
}

static StringMap credential_variables(const TaskRunner *runner, const char *secrets_dir)
{
    const Task *task = task_runner_task(runner);
    StringMap variables = {0};
    VEC_EACH (credential, &runner->progress->credentials) {
        const Identity *identity = task_identity_named(task, credential->name);
        if (identity && identity->env) {
            bool is_default = text_equal(credential->name, DEFAULT_IDENTITY);
            AUTO_FREE char *name =
                xasprintf("NOMAD_TOKEN%s%s", is_default ? "" : "_", is_default ? "" : credential->name);
            string_map_set(&variables, name, credential->secret);
        } else if (!identity && task->vault && task->vault->env) {
            string_map_set(&variables, "VAULT_TOKEN", credential->secret);
            if (!text_is_empty(task->vault->namespace_name))
                string_map_set(&variables, "VAULT_NAMESPACE", task->vault->namespace_name);
        }
    }
    if (task_exposes_identities(task)) {
        AUTO_FREE char *address = xasprintf("unix://%s/" TASK_API_SOCKET, secrets_dir);
        string_map_set(&variables, "NOMAD_UNIX_ADDR", address);
    }
    return variables;
}

Environment task_environment_with(const TaskRunner *runner, bool host_paths, const StringMap *rendered)
{
    const AllocRunner *owner = runner->owner;
    const AgentConfig *config = owner->client->config;
    OrchFilesystem filesystem = driver_traits(runner->driver->plugin)->filesystem;
    host_paths |= filesystem == ORCH_FILESYSTEM_HOST;
    AUTO_FREE char *task_dir = host_paths ? xasprintf("%s/%s", owner->dir, runner->progress->name) : xstrdup("");
    AUTO_FREE char *alloc_dir = xasprintf("%s/alloc", host_paths ? owner->dir : "");
    AUTO_FREE char *local_dir = xasprintf("%s/local", task_dir), *secrets_dir = xasprintf("%s/secrets", task_dir);
    AUTO_STRING_MAP StringMap credentials = credential_variables(runner, secrets_dir);
    return environment_build(&(TaskPlace){
        .node = owner->client->node,
        .region = config->region,
        .alloc = owner->stored.alloc,
        .task = task_runner_task(runner),
        .alloc_dir = alloc_dir,
        .local_dir = local_dir,
        .secrets_dir = secrets_dir,
        .credentials = &credentials,
        .secret_items = &runner->secret_items,
        .rendered = rendered,
        .of_devices = &runner->progress->device_env,
        .address = owner->stored.progress->address,
        .inherited = filesystem == ORCH_FILESYSTEM_IMAGE ? NULL : environ,
        .is_isolated = filesystem != ORCH_FILESYSTEM_HOST || driver_traits(runner->driver->plugin)->confined,
        .allowlist = string_map_get(&config->client.options, "env.allowlist"),
        .denylist = string_map_get(&config->client.options, "env.denylist")
                        ?: string_map_get(&config->client.options, "env.blacklist"),
    });
}

static void *keep(TaskSpec *spec, void *block)
{
    vec_push(&spec->blocks, block);
    return block;
}

/* Room for this many pointers and the NULL that ends them. */
static void *keep_array(TaskSpec *spec, size_t count)
{
    return keep(spec, xcalloc(count + 1, sizeof(void *)));
}

static const char *keep_expanded(TaskSpec *spec, const Environment *environment, const char *text)
{
    return text_is_empty(text) ? NULL : keep(spec, environment_expand(environment, text));
}

/* Without printf, which for a hundred variables is much of what the agent itself spends on a short task. */
static char *assignment_of(StringPair pair)
{
    char *text = xmalloc(strlen(pair.key) + strlen(pair.value) + sizeof "=");
    stpcpy(stpcpy(stpcpy(text, pair.key), "="), pair.value);
    return text;
}

static Error *add_config(TaskSpec *spec, const Plugin *driver, const Task *task, const Environment *environment)
{
    AUTO_VALUE Value *expanded = environment_expand_value(environment, task->config), *checked = NULL;
    TRY_WRAP(schema_apply(driver->task_schema, expanded, &checked), "the config for the driver %s", driver->name);
    spec->task.config = keep(spec, value_export(checked));

    const char **env = keep_array(spec, environment->variables.count);
    spec->task.env = env;
    VEC_EACH (pair, &environment->variables)
        *env++ = keep(spec, assignment_of(pair));
    return NULL;
}

static void add_resources(TaskSpec *spec, const Node *node, const Task *task)
{
    const Assignment *assignment = alloc_assignment(spec->alloc);
    const AssignedCores *cores = records_find(&assignment->cores, task->name);
    spec->task.cpu_mhz = alloc_task_cpu_mhz(spec->alloc, task);
    spec->task.node_cpu_mhz = node->total.cpu_mhz;
    spec->task.cpu_set = cores ? keep(spec, ints_join(&cores->ids)) : NULL;
    spec->task.memory_mb = task->resources->memory_mb;
    spec->task.memory_max_mb = alloc_task_memory_max_mb(spec->alloc, task);

    AUTO_VALUE Value *devices = value_new(VALUE_MAP);
    VEC_EACH (device, &assignment->devices) {
        if (!text_equal(device->task, task->name))
            continue;
        AUTO_FREE char *name = xasprintf("%s/%s/%s", text_or_empty(device->vendor), text_or_empty(device->type),
                                         text_or_empty(device->name));
        if (!value_get(devices, name))
            value_set(devices, name, value_new(VALUE_LIST));
        VEC_EACH (unit, &device->units)
            value_append(value_get(devices, name), value_int(unit));
    }
    spec->task.devices = keep(spec, value_export(devices));
}

static Error *add_network(TaskSpec *spec, const Plugin *driver, const AllocRunner *owner,
                          const Environment *environment)
{
    const ClientConfig *config = &owner->client->config->client;
    const char *address = owner->stored.progress->address;
    spec->task.address = text_is_empty(address) ? NULL : keep(spec, xstrdup(address));
    const Network *network = group_network(alloc_group(spec->alloc));
    spec->task.network_namespace = keep(spec, network_namespace_path(config, spec->alloc));
    spec->task.resolv_conf = keep(spec, network_resolv_conf_path(config, &owner->stored));
    spec->task.hostname = keep_expanded(spec, environment, network ? network->hostname : NULL);
    if (network && spec->task.network_namespace && !driver_traits(driver)->joins_network_namespace)
        return error_new(ERROR_UNSUPPORTED, "the driver %s cannot run a task in the network mode \"%s\"", driver->name,
                         network->mode);

    const OrchPort **ports = keep_array(spec, alloc_assignment(spec->alloc)->ports.count);
    spec->task.ports = ports;
    VEC_EACH (assigned, &alloc_assignment(spec->alloc)->ports) {
        if (!text_is_empty(assigned->task) && !text_equal(assigned->task, spec->task.name))
            continue;
        OrchPort *port = keep(spec, NEW(OrchPort));
        *port = (OrchPort){sizeof *port,
                           text_or_empty(assigned->label),
                           text_or_empty(assigned->address),
                           (int32_t)assigned->value,
                           (int32_t)(assigned->to < 0 ? assigned->value : assigned->to),
                           !text_is_empty(assigned->task)};
        *ports++ = port;
    }
    return NULL;
}

static void use_own_network(TaskSpec *spec, const ClientConfig *config, const TaskNetwork *own)
{
    spec->task.has_own_network = true;
    spec->task.network_namespace = keep(spec, network_own_namespace_path(config, own));
    spec->task.resolv_conf = keep(spec, network_own_resolv_conf_path(config, spec->alloc, own));
    spec->task.address = text_is_empty(own->address) ? NULL : keep(spec, xstrdup(own->address));
}

static void add_device_nodes(TaskSpec *spec, const GrantedPaths *granted)
{
    const OrchDeviceNode **nodes = keep_array(spec, granted->count);
    spec->task.device_nodes = nodes;
    VEC_EACH (path, granted) {
        OrchDeviceNode *node = keep(spec, NEW(OrchDeviceNode));
        *node = (OrchDeviceNode){sizeof *node, keep(spec, xstrdup(path->host_path)),
                                 keep(spec, xstrdup(path->task_path)), keep(spec, xstrdup(path->permissions))};
        *nodes++ = node;
    }
}

/* `end` is where the task's volumes end, which outrank these. */
static void add_device_mounts(TaskSpec *spec, const OrchMount **end, const GrantedPaths *granted)
{
    const OrchMount **next = end;
    VEC_EACH (path, granted) {
        const OrchMount *const *volume = spec->task.mounts;
        while (volume < end && !text_equal((*volume)->task_path, path->task_path))
            volume++;
        if (volume < end)
            continue;
        OrchMount *mount = keep(spec, NEW(OrchMount));
        *mount = (OrchMount){sizeof *mount, keep(spec, xstrdup(path->host_path)), keep(spec, xstrdup(path->task_path)),
                             path->read_only, keep(spec, xstrdup(path->propagation))};
        *next++ = mount;
    }
}

/* Sets the volume's path, which is borrowed, and whether it is read-only. */
static Error *find_volume(const AllocRunner *runner, const VolumeRequest *request, HostVolume *volume)
{
    const AssignedVolume *dynamic = records_find(&alloc_assignment(runner->stored.alloc)->volumes, request->name);
    if (dynamic) {
        const char *mounted = string_map_get(&runner->stored.progress->volume_paths, request->name);
        volume->path = (char *)text_or(mounted, text_or_empty(dynamic->volume->options.host_path));
        return NULL;
    }
    AUTO_FREE char *name = volume_request_source(request, runner->stored.alloc->number);
    const HostVolume *configured = node_volume(runner->client->node, name);
    if (!configured)
        return error_new(ERROR_NOT_FOUND, "this node has no host volume \"%s\"", name);
    *volume = *configured;
    return NULL;
}

static Error *add_mounts(TaskSpec *spec, const TaskRunner *runner, const Environment *environment)
{
    const Plugin *driver = runner->driver->plugin;
    const Task *task = task_runner_task(runner);
    const GrantedPaths *of_devices = &runner->devices.mounts;
    if (task->volume_mounts.count > 0 && !driver_traits(driver)->mounts_volumes)
        return error_new(ERROR_UNSUPPORTED, "the driver %s cannot mount volumes", driver->name);
    const OrchMount **mounts = keep_array(spec, task->volume_mounts.count + of_devices->count);
    spec->task.mounts = mounts;
    VEC_EACH (wanted, &task->volume_mounts) {
        const VolumeRequest *request = records_find(&alloc_group(spec->alloc)->volumes, wanted->volume);
        if (!request)
            return error_new(ERROR_NOT_FOUND, "the group has no volume \"%s\"", text_or_empty(wanted->volume));
        HostVolume volume = {0};
        TRY(find_volume(runner->owner, request, &volume));
        bool read_only = volume.read_only || wanted->read_only || volume_request_use(request) == VOLUME_USE_READ;
        OrchMount *mount = keep(spec, NEW(OrchMount));
        *mount = (OrchMount){sizeof *mount, keep(spec, xstrdup(volume.path)),
                             keep_expanded(spec, environment, wanted->destination), read_only,
                             text_or(wanted->propagation_mode, "private")};
        if (!mount->task_path)
            return error_new(ERROR_INVALID, "the volume_mount of \"%s\" has no destination", wanted->volume);
        *mounts++ = mount;
    }
    if (driver_traits(driver)->mounts_volumes)
        add_device_mounts(spec, mounts, of_devices);
    return NULL;
}

static Error *fill(TaskSpec *spec, const TaskRunner *runner)
{
    const Client *client = runner->owner->client;
    const Plugin *driver = runner->driver->plugin;
    const Task *task = task_runner_task(runner);
    const Job *job = spec->alloc->job;
    const char *dir = runner->owner->dir;
    AUTO_ENVIRONMENT Environment environment = task_environment(runner, false);
    spec->task = (OrchTask){
        .size = sizeof spec->task,
        .run_id = keep(spec, xstrdup(ID_TEXT(runner->progress->run_id))),
        .name = task->name,
        .alloc_id = keep(spec, xstrdup(ID_TEXT(spec->alloc->id))),
        .group_name = alloc_group(spec->alloc)->name,
        .job_id = job->id,
        .job_name = job->name,
        .job_namespace = job->namespace_name,
        .node_id = keep(spec, xstrdup(ID_TEXT(client->identity.id))),
        .node_name = keep(spec, xstrdup(client->node->name)),
        .parent_job_id = text_or(job->parent_id, NULL),
        .user = keep_expanded(spec, &environment, task->user),
        .task_dir = keep(spec, xasprintf("%s/%s", dir, task->name)),
        .alloc_dir = keep(spec, xasprintf("%s/alloc", dir)),
        .stdout_path = task->logs->disabled ? NULL : keep(spec, xasprintf("%s/alloc/logs/%s.stdout", dir, task->name)),
        .stderr_path = task->logs->disabled ? NULL : keep(spec, xasprintf("%s/alloc/logs/%s.stderr", dir, task->name)),
        .log_files = task->logs->max_files,
        .log_file_bytes = saturating_multiply(task->logs->max_file_size_mb, MEBIBYTE),
    };
    add_resources(spec, client->node, task);
    TRY(add_config(spec, driver, task, &environment));
    TRY(add_network(spec, driver, runner->owner, &environment));
    const TaskNetwork *own = runner->progress->network;
    if (own && id_equal(own->id, runner->progress->run_id))
        use_own_network(spec, &client->config->client, own);
    add_device_nodes(spec, &runner->devices.nodes);
    return add_mounts(spec, runner, &environment);
}

Error *task_spec_new(const TaskRunner *runner, TaskSpec **made)
{
    TaskSpec *spec = NEW(TaskSpec);
    spec->alloc = record_ref(runner->owner->stored.alloc);
    Error *error = fill(spec, runner);
    if (error)
        task_spec_free(spec);
    else
        *made = spec;
    return error;
}

void task_spec_free(TaskSpec *spec)
{
    if (!spec)
        return;
    VEC_EACH (block, &spec->blocks)
        free(block);
    vec_free(&spec->blocks);
    record_unref(spec->alloc);
    free(spec);
}
