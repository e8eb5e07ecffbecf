/* Keeps the oci driver from being a way around a namespace's capabilities. */
#include "model/cluster/container_rules.h"

#include "base/data/text.h"
#include "orch/util/text.h"

static Error *check_driver(const Namespace *row, const Task *task)
{
    const Capabilities *rules = row->capabilities;
    if (!strings_contain(&rules->disabled_drivers, "docker") || strings_contain(&rules->enabled_drivers, task->driver))
        return NULL;
    return error_new(ERROR_INVALID,
                     "the driver %s is not allowed in namespace \"%s\", which disables docker; to allow it, name it in "
                     "enabled_task_drivers",
                     task->driver, row->name);
}

/* Under oci, a network_mode can name one of the node's CNI networks, as a group's mode does. */
static Error *check_network(const Namespace *row, const Task *task)
{
    const Strings *enabled = &row->capabilities->enabled_network_modes;
    const Strings *disabled = &row->capabilities->disabled_network_modes;
    const Value *given = value_get(task->config, "network_mode");
    if (value_kind(given) != VALUE_STRING || (!enabled->count && !disabled->count))
        return NULL;
    const char *name = given->string;
    if (!*name || orch_has_word("bridge default host none", " ", name) || text_after(name, "container:"))
        return NULL;
    AUTO_FREE char *mode = xasprintf("%s%s", strchr(name, '/') ? "" : "cni/", name);
    /* A plain name in a task for docker may be that of an engine's network, which no namespace could enable. */
    bool may_be_engines = text_equal(task->driver, "docker") && !strchr(name, '/');
    if (!may_be_engines && strstr(name, "${"))
        return error_new(ERROR_INVALID, "network_mode must be written out, since namespace \"%s\" limits network modes",
                         row->name);
    if (strings_contain(disabled, mode) || (!may_be_engines && enabled->count && !strings_contain(enabled, mode)))
        return error_new(ERROR_INVALID, "the network mode %s is not allowed in namespace \"%s\"", mode, row->name);
    return NULL;
}

static Error *check_task(const Namespace *row, const Task *task)
{
    if (!orch_has_word("docker oci podman", " ", task->driver))
        return NULL;
    TRY(check_driver(row, task));
    return check_network(row, task);
}

Error *container_rules_check(const Namespace *row, const Job *job)
{
    if (!row->capabilities)
        return NULL;
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            TRY_WRAP(check_task(row, task), "group \"%s\": task \"%s\"", group->name, task->name);
    return NULL;
}
