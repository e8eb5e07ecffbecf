/* Names a run's container, and finds it again.
 *
 * The name is Nomad's, TASK-ALLOCATION, so that another task can refer to it. Each run of a task takes that name from
 * the one before, so a run is found by its label instead, and a link in the data folder remembers the container's id.
 */
#include <ctype.h>

#include "drivers/docker/docker.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

static const char *label_of(const json_t *labels, const char *name)
{
    return json_string_value(json_object_get(labels, name)) ?: "";
}

char *container_name(const json_t *labels)
{
    const char *task = label_of(labels, TASK_LABEL);
    if (!isalnum((unsigned char)*task) || task[strspn(task, NAME_CHARACTERS)])
        return orch_format(RUN_NAME, label_of(labels, RUN_LABEL));
    return orch_format("%s-%s", task, label_of(labels, ALLOC_LABEL));
}

bool container_is_named(const json_t *listed, const char *name)
{
    const json_t *names = json_object_get(listed, "Names");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (orch_equal(orch_skip_prefix(json_string_value(json_array_get(names, i)), "/"), name))
            return true;
    return false;
}

bool container_is_of_task(const json_t *listed)
{
    const json_t *labels = json_object_get(listed, "Labels");
    ORCH_AUTO_FREE char *current = container_name(labels),
                        *earlier = orch_format(RUN_NAME, label_of(labels, RUN_LABEL));
    return container_is_named(listed, current) || container_is_named(listed, earlier);
}

static char *link_path(const Docker *driver, const char *run_id)
{
    return orch_format("%s/%s.container", driver->host->data_dir, run_id);
}

void container_remember(const Docker *driver, const char *run_id, const char *id)
{
    ORCH_AUTO_FREE char *link = link_path(driver, run_id);
    if (symlink(id, link) != 0 && errno != EEXIST)
        orch_log(driver->host, ORCH_LOG_DEBUG, "cannot make %s: %s", link, strerror(errno));
}

void container_forget(const Docker *driver, const char *run_id)
{
    ORCH_AUTO_FREE char *link = link_path(driver, run_id);
    unlink(link);
}

bool container_find(Docker *driver, OrchCall *call, const char *run_id, ContainerId *id)
{
    ORCH_AUTO_FREE char *link = link_path(driver, run_id);
    *id = (ContainerId){0};
    if (readlink(link, id->text, sizeof id->text - 1) > 0)
        return true;
    AUTO_REQUEST Request list = {.timeout_ms = INSPECT_MS};
    if (!engine_request(&driver->engine, call, &list, "/containers/json?all=1&" WITH_LABEL(RUN_LABEL "=%s"), run_id))
        return false;
    for (size_t i = 0; i < json_array_size(list.json) && !*id->text; i++) {
        const json_t *listed = json_array_get(list.json, i);
        if (!container_is_of_task(listed))
            continue;
        snprintf(id->text, sizeof id->text, "%s", orch_json_text(listed, "Id"));
        container_remember(driver, run_id, id->text);
    }
    return true;
}

bool container_request(Docker *driver, OrchCall *call, Request *request, const char *run_id, const char *action)
{
    ContainerId id;
    if (!container_find(driver, call, run_id, &id))
        return false;
    if (*id.text)
        return engine_request(&driver->engine, call, request, "/containers/%s/%s", id.text, action);
    request->status = HTTP_NOT_FOUND;
    return orch_fail(call, ORCH_NOT_FOUND, "the engine has no container for the run %s", run_id);
}

NameHolder container_free_name(Docker *driver, OrchCall *call, const char *name, const json_t *labels)
{
    OrchLocalCall local = orch_local_call(call->cancel_fd(call)); /* The caller's failure stands. */
    AUTO_REQUEST Request info = {.timeout_ms = INSPECT_MS}, renaming = {.method = "POST"};
    if (!engine_request(&driver->engine, &local.call, &info, "/containers/%s/json", name))
        return NAME_NOT_OURS;
    const json_t *theirs = orch_json_at(info.json, "Config.Labels");
    if (orch_equal(label_of(theirs, RUN_LABEL), label_of(labels, RUN_LABEL)))
        return NAME_OF_THIS_RUN;
    bool is_earlier_run = orch_equal(label_of(theirs, ALLOC_LABEL), label_of(labels, ALLOC_LABEL)) &&
                          orch_equal(label_of(theirs, TASK_LABEL), label_of(labels, TASK_LABEL));
    if (!is_earlier_run)
        return NAME_NOT_OURS;
    /* This fails if the container is being removed, which frees the name too. */
    engine_request(&driver->engine, &local.call, &renaming, "/containers/%s/rename?name=" RUN_NAME,
                   orch_json_text(info.json, "Id"), label_of(theirs, RUN_LABEL));
    return NAME_OF_EARLIER_RUN;
}
