/* Clears away what this agent left on the engine, and nothing else.
 *
 * Its containers carry its label. Each image that it fetched has a file, which holds the image's id and name, and
 * whose time is that of the last use seen. */
#include <fcntl.h>
#include <glob.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "drivers/docker/docker.h"

enum {
    SHORTEST_INTERVAL_MS = 500,
    LONGEST_INTERVAL_MS = 30000,
};

static const OrchValue *gc_settings(const Docker *driver)
{
    return orch_get(driver->settings, "gc");
}

static const OrchValue *dangling_settings(const Docker *driver)
{
    return orch_get(gc_settings(driver), "dangling_containers");
}

static int64_t setting_ms(const OrchValue *settings, const char *key)
{
    return orch_get_int(settings, key) / 1000000;
}

/* Finds the files of the driver's folder whose names end so. */
static glob_t find_files(const Docker *driver, const char *ending)
{
    ORCH_AUTO_FREE char *pattern = orch_allocated(calloc(2 * strlen(driver->host->data_dir) + strlen(ending) + 3, 1));
    char *end = pattern;
    for (const char *at = driver->host->data_dir; *at; *end++ = *at++)
        if (strchr("*?[\\", *at))
            *end++ = '\\';
    stpcpy(stpcpy(end, "/*"), ending);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    return found;
}

bool gc_touch_image(const Docker *driver, const char *reference, const char *image_id, bool adopt)
{
    uint64_t hash = 0;
    for (const char *at = reference; *at; at++)
        hash = hash * 131 + (unsigned char)*at;
    ORCH_AUTO_FREE char *path =
        orch_format("%s/%s-%llx.image", driver->host->data_dir, image_id, (unsigned long long)hash);
    if (utimensat(AT_FDCWD, path, NULL, 0) == 0)
        return true;
    json_auto_t *record = json_pack("{ss ss}", "id", image_id, "reference", reference);
    if (adopt && json_dump_file(record, path, 0) != 0)
        orch_log(driver->host, ORCH_LOG_WARNING, "the image %s will be kept, since %s cannot be written", reference,
                 path);
    return adopt;
}

/* Returns whether there is no more to do about it. The engine refuses to remove an image that a container has. */
static bool remove_image(Docker *driver, OrchCall *call, const char *id, const char *reference)
{
    AUTO_REQUEST Request by_id = {0}, by_name = {0}, removal = {.method = "DELETE"};
    if (!engine_request(&driver->engine, call, &by_id, "/images/%s/json", id))
        return by_id.status == HTTP_NOT_FOUND;
    if (!engine_request(&driver->engine, call, &by_name, "/images/%s/json", reference) &&
        by_name.status != HTTP_NOT_FOUND)
        return false;
    bool has_our_name = orch_equal(orch_json_text(by_name.json, "Id"), id);
    if (!has_our_name && json_array_size(orch_json_at(by_id.json, "RepoTags")) > 0)
        return true;
    if (!engine_request(&driver->engine, call, &removal, "/images/%s", has_our_name ? reference : id))
        return false;
    orch_log(driver->host, ORCH_LOG_INFO, "removed the unused image %s", reference);
    return true;
}

static bool is_in_use(const json_t *containers, const char *image_id)
{
    for (size_t i = 0; i < json_array_size(containers); i++)
        if (orch_equal(orch_json_text(json_array_get(containers, i), "ImageID"), image_id))
            return true;
    return false;
}

static void collect_images(Docker *driver, OrchCall *call, int64_t unused_ms)
{
    __attribute__((cleanup(globfree))) glob_t records = find_files(driver, ".image");
    AUTO_REQUEST Request containers = {0};
    if (records.gl_pathc == 0 || !engine_request(&driver->engine, call, &containers, "/containers/json?all=1"))
        return;
    for (size_t i = 0; i < records.gl_pathc; i++) {
        const char *path = records.gl_pathv[i];
        json_auto_t *record = json_load_file(path, 0, NULL);
        struct stat file;
        if (is_in_use(containers.json, orch_json_text(record, "id")))
            utimensat(AT_FDCWD, path, NULL, 0);
        else if (stat(path, &file) == 0 && ((int64_t)time(NULL) - file.st_mtime - 1) * 1000 >= unused_ms &&
                 (!record ||
                  remove_image(driver, call, orch_json_text(record, "id"), orch_json_text(record, "reference"))))
            unlink(path);
    }
}

/* The run of a listed container that is this agent's to remove, or NULL. */
static const char *own_run(const Docker *driver, const json_t *container)
{
    const json_t *labels = json_object_get(container, "Labels");
    const char *run_id = json_string_value(json_object_get(labels, RUN_LABEL));
    bool is_kept =
        !orch_get_bool(gc_settings(driver), "container") && orch_equal(orch_json_text(container, "State"), "exited");
    if (!run_id || is_kept || !orch_equal(json_string_value(json_object_get(labels, OWNER_LABEL)), driver->owner))
        return NULL;
    ORCH_AUTO_FREE char *holder = orch_format(HOLDER, run_id);
    return container_is_of_task(container) || container_is_named(container, holder) ? run_id : NULL;
}

/* An engine may finish creating a container after the agent that asked has died and its successor has given up. */
static void collect_dangling(Docker *driver, OrchCall *call)
{
    AUTO_REQUEST Request containers = {0};
    if (!engine_request(&driver->engine, call, &containers, "/containers/json?all=1&" WITH_LABEL(RUN_LABEL)))
        return;
    for (size_t i = 0; i < json_array_size(containers.json); i++) {
        const json_t *container = json_array_get(containers.json, i);
        const char *run_id = own_run(driver, container);
        int64_t age_ms = (time(NULL) - json_integer_value(orch_json_at(container, "Created"))) * 1000;
        ORCH_AUTO_FREE char *record = run_id ? run_record_path(driver, run_id) : NULL;
        if (!record || age_ms < setting_ms(dangling_settings(driver), "creation_grace") || access(record, F_OK) == 0 ||
            errno != ENOENT)
            continue;
        bool removed = !orch_get_bool(dangling_settings(driver), "dry_run") &&
                       container_delete(driver, call, orch_json_text(container, "Id"));
        orch_log(driver->host, ORCH_LOG_INFO, "the container %.12s belongs to no task, and is %s",
                 orch_json_text(container, "Id"), removed ? "removed" : "left");
    }
}

bool gc_list_runs(void *self, OrchCall *call, OrchRuns *runs)
{
    Docker *driver = self;
    AUTO_REQUEST Request containers = {0};
    if (orch_get_bool(dangling_settings(driver), "enabled") && !orch_get_bool(dangling_settings(driver), "dry_run") &&
        !engine_request(&driver->engine, call, &containers, "/containers/json?all=1&" WITH_LABEL(RUN_LABEL)))
        return false;
    json_auto_t *ids = json_object();
    for (size_t i = 0; i < json_array_size(containers.json); i++)
        json_object_set(ids, own_run(driver, json_array_get(containers.json, i)), json_true());
    __attribute__((cleanup(globfree))) glob_t records = find_files(driver, ".run");
    for (size_t i = 0; i < records.gl_pathc; i++) {
        const char *name = strrchr(records.gl_pathv[i], '/') + 1;
        json_object_setn(ids, name, strcspn(name, "."), json_true());
    }
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at))
        runs->add(runs, json_object_iter_key(at));
    return true;
}

static void *gc_loop(void *self)
{
    Docker *driver = self;
    OrchLocalCall local = orch_local_call(driver->gc_stop_fd);
    int64_t delay_ms = setting_ms(gc_settings(driver), "image_delay");
    int64_t period_ms = setting_ms(dangling_settings(driver), "period"), swept_ms = orch_monotonic_ms();
    int interval_ms = (int)MAX(MIN(MIN(delay_ms / 4, period_ms), LONGEST_INTERVAL_MS), SHORTEST_INTERVAL_MS);
    while (orch_sleep(&local.call, interval_ms)) {
        /* An image may have been in use until just before the first pass that finds it unused. */
        if (orch_get_bool(gc_settings(driver), "image"))
            collect_images(driver, &local.call, delay_ms + interval_ms);
        if (orch_get_bool(dangling_settings(driver), "enabled") && orch_monotonic_ms() - swept_ms >= period_ms) {
            collect_dangling(driver, &local.call);
            swept_ms = orch_monotonic_ms();
        }
    }
    return NULL;
}

void gc_start(Docker *driver)
{
    if (driver->gc_stop_fd >= 0 || (driver->gc_stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return;
    if (pthread_create(&driver->gc_thread, NULL, gc_loop, driver) != 0) { /* The next probe tries again. */
        close(driver->gc_stop_fd);
        driver->gc_stop_fd = -1;
    }
}

void gc_stop(Docker *driver)
{
    if (driver->gc_stop_fd < 0)
        return;
    eventfd_write(driver->gc_stop_fd, 1);
    pthread_join(driver->gc_thread, NULL);
    close(driver->gc_stop_fd);
}
