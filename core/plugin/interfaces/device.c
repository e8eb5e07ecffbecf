/* The table and the rules of the device interface. */
#include "plugin/interfaces/device.h"

#include <sys/stat.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "plugin/check/rules.h"
#include "plugin/host/facts.h"
#include "plugin/host/services.h"

enum {
    DEVICE_PREPARE,
};

enum {
    MOST_PATHS = 4096
};

/* clang-format off */
static const Type sdk_unit_name_type = SDK_TYPE(OrchUnitName,
    MEMBER(OrchUnitName, resource, STRING), MEMBER(OrchUnitName, id, STRING));
ENDS_WITH(OrchUnitName, id);

static const Type sdk_request_type = SDK_TYPE(OrchDeviceRequest,
    MEMBER(OrchDeviceRequest, run_id, STRING), MEMBER(OrchDeviceRequest, units, STRUCT_ARRAY, .type = &sdk_unit_name_type),
    MEMBER(OrchDeviceRequest, isolated, BOOL));
ENDS_WITH(OrchDeviceRequest, isolated);

static const Type granted_path_type = TYPE(GrantedPath,
    MEMBER(GrantedPath, host_path, STRING), MEMBER(GrantedPath, task_path, STRING),
    MEMBER(GrantedPath, permissions, STRING), MEMBER(GrantedPath, propagation, STRING),
    MEMBER(GrantedPath, read_only, BOOL));

static const Type grant_type = TYPE(Grant,
    MEMBER(Grant, nodes, LIST, .type = &granted_path_type), MEMBER(Grant, mounts, LIST, .type = &granted_path_type),
    MEMBER(Grant, variables, STRINGS));
/* clang-format on */

typedef struct {
    OrchGrant table;
    Grant *grant;
} GrantRecorder;

static Grant *grant_of(OrchGrant *table)
{
    return CONTAINER_OF(table, GrantRecorder, table)->grant;
}

static GrantedPath *add_path(GrantedPaths *paths, const char *host_path, const char *task_path)
{
    GrantedPath *added = records_add_new(paths, &granted_path_type);
    added->host_path = xstrdup(host_path);
    added->task_path = xstrdup(task_path);
    return added;
}

static void on_node(OrchGrant *table, const OrchDeviceNode *given)
{
    OrchDeviceNode node;
    sized_copy(&node, sizeof node, given);
    add_path(&grant_of(table)->nodes, node.host_path, node.task_path)->permissions =
        xstrdup(text_or(node.permissions, "rwm"));
}

static void on_mount(OrchGrant *table, const OrchMount *given)
{
    OrchMount mount;
    sized_copy(&mount, sizeof mount, given);
    GrantedPath *added = add_path(&grant_of(table)->mounts, mount.host_path, mount.task_path);
    added->read_only = mount.read_only;
    added->propagation = xstrdup(text_or(mount.propagation, "private"));
}

static void on_variable(OrchGrant *table, const char *variable)
{
    strings_add(&grant_of(table)->variables, text_or_empty(variable));
}

INVOKER(invoke_prepare, OrchDevice, OrchDeviceRequest, Grant)
{
    GrantRecorder recorder = {{sizeof recorder.table, on_node, on_mount, on_variable}, results};
    return table->prepare(plugin->self, call, arguments, &recorder.table);
}

static const PluginMethod methods[] = {
    [DEVICE_PREPARE] = {METHOD(OrchDevice, prepare, invoke_prepare), .arguments = &sdk_request_type,
                        .results = &grant_type, .timeout_ns = 30 * SECOND, .needs_data_dir = true,
                        .survives_restart = true},
};

void grant_free(Grant *grant)
{
    struct_clear(&grant_type, grant);
}

static Error *check_path(const GrantedPath *path, bool is_node)
{
    if (!text_after(path->host_path, "/") || !text_after(path->task_path, "/"))
        return error_new(ERROR_INVALID, "\"%s\" and \"%s\" must both be absolute paths", text_or_empty(path->host_path),
                         text_or_empty(path->task_path));
    if (is_node && (text_is_empty(path->permissions) || path->permissions[strspn(path->permissions, "rwm")]))
        return error_new(ERROR_INVALID, "the permissions of %s must be some of r, w and m", path->task_path);
    if (!is_node && !text_equal(path->propagation, "private") && !text_equal(path->propagation, "host-to-task") &&
        !text_equal(path->propagation, "bidirectional"))
        return error_new(ERROR_INVALID, "the propagation of %s must be private, host-to-task or bidirectional",
                         path->task_path);
    return NULL;
}

static Error *accept_paths(GrantedPaths *kept, const GrantedPaths *given, bool are_nodes)
{
    if (given->count > MOST_PATHS)
        return error_new(ERROR_INVALID, "it gives more than %d device nodes or mounts", MOST_PATHS);
    VEC_EACH (path, given) {
        TRY(check_path(path, are_nodes));
        size_t at = 0;
        while (at < kept->count && !text_equal(kept->items[at]->task_path, path->task_path))
            at++;
        if (at == kept->count)
            vec_push(kept, record_ref(path));
        else
            record_replace(&kept->items[at], record_ref(path));
    }
    return NULL;
}

static Error *accept(Grant *grant, const Grant *given)
{
    TRY(accept_paths(&grant->nodes, &given->nodes, true));
    TRY(accept_paths(&grant->mounts, &given->mounts, false));
    VEC_EACH (variable, &given->variables) {
        if (!is_assignment(variable))
            return error_new(ERROR_INVALID, "a variable must be NAME=value, not \"%s\"", text_or_empty(variable));
        strings_add(&grant->variables, variable);
    }
    return NULL;
}

Error *device_prepare(const Plugin *plugin, Call *call, const OrchDeviceRequest *request, Grant *grant)
{
    AUTO_GRANT Grant given = {0};
    TRY(plugin_call(plugin, &device_interface, DEVICE_PREPARE, call, request, &given));
    return error_wrap(accept(grant, &given), "the answer of the plugin %s", plugin->name);
}

static Error *prepare_one(RuleContext *context, const char *resource, const char *id, Grant *grant)
{
    const OrchUnitName *units[] = {&(OrchUnitName){sizeof(OrchUnitName), resource, id}, NULL};
    const OrchDeviceRequest request = {sizeof request, context->id.text, units, true};
    return device_prepare(context->plugin, &context->call, &request, grant);
}

static Error *check_paths_exist(const Grant *grant)
{
    struct stat file;
    VEC_EACH (node, &grant->nodes)
        REQUIRE(stat(node->host_path, &file) == 0 && (S_ISCHR(file.st_mode) || S_ISBLK(file.st_mode)),
                "%s is not a device", node->host_path);
    VEC_EACH (mount, &grant->mounts)
        REQUIRE(stat(mount->host_path, &file) == 0, "%s does not exist", mount->host_path);
    return NULL;
}

static Error *prepare_twice(RuleContext *context, const Fact *unit)
{
    AUTO_GRANT Grant first = {0}, second = {0};
    TRY(prepare_one(context, unit->name, unit->text, &first));
    TRY(check_paths_exist(&first));
    TRY_WRAP(prepare_one(context, unit->name, unit->text, &second), "the second call");
    REQUIRE(records_equal(&first.nodes, &second.nodes) && records_equal(&first.mounts, &second.mounts),
            "a second call for the same run gives other paths");
    return NULL;
}

static Error *prepares_each_unit(RuleContext *context)
{
    AUTO_FACTS Facts facts = {0};
    REQUIRE(plugin_can_probe(context->plugin), "it is no fingerprinter, so it has no units");
    TRY(plugin_probe(context->plugin, &context->call, &facts));
    VEC_EACH (fact, &facts.list)
        if (fact->kind == FACT_UNIT && !fact->problem)
            TRY_WRAP(prepare_twice(context, fact), "the unit %s of %s", fact->text, fact->name);
    return NULL;
}

static Error *refuses_the_unknown(RuleContext *context)
{
    AUTO_FACTS Facts facts = {0};
    TRY(plugin_probe(context->plugin, &context->call, &facts));
    const char *resource = "no/such/device";
    VEC_EACH (fact, &facts.list)
        resource = fact->kind == FACT_UNIT ? fact->name : resource;
    AUTO_GRANT Grant grant = {0};
    AUTO_ERROR Error *error = prepare_one(context, resource, context->id.text, &grant);
    REQUIRE(error, "it accepts a unit that it did not report, so a task would start without its device");
    return NULL;
}

static Error *prepare_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, prepares_each_unit);
}

static const Rule rules[] = {
    {"each healthy unit gives paths that exist, and the same ones again", .check = prepares_each_unit},
    {"a unit that it does not have is refused", .check = refuses_the_unknown},
    {"a cancelled prepare returns", .check = prepare_cancelled},
    {0},
};

const Interface device_interface = {
    .name = "device",
    .id = ORCH_DEVICE,
    .table_size = sizeof(OrchDevice),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = rules,
    .has_data_dir = true,
};
