/* Removes the images that have gone unused, the layers that no image or run has, and what a crash left half done. */
#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#include "drivers/oci/files.h"
#include "drivers/oci/oci.h"
#include "drivers/oci/store.h"
#include "orch/util/wait.h"

enum {
    NS_PER_MS = 1000000,
    LEAST_PERIOD_MS = 200,
    MOST_PERIOD_MS = 60000,
};

static int64_t delay_ms_of(const Oci *driver)
{
    return orch_get_int(orch_get(driver->settings, "gc"), "image_delay") / NS_PER_MS;
}

/* Adds its layers to a set. False if it is there and cannot be read, so that nothing is known to be unused. */
static bool keep_layers(const char *path, json_t *kept)
{
    json_error_t error;
    json_auto_t *record = json_load_file(path, 0, &error);
    const json_t *layers = json_object_get(record, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        json_object_set_new(kept, json_string_value(json_array_get(layers, i)), json_true());
    return record || json_error_code(&error) != json_error_cannot_open_file || access(path, F_OK) != 0;
}

/* Its change time moves whenever a run's link to it is made or removed. One in the future is from a wrong clock. */
static bool has_expired(const Oci *driver, const char *path)
{
    struct stat record;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!orch_get_bool(orch_get(driver->settings, "gc"), "image") || stat(path, &record) != 0 || record.st_nlink > 1)
        return false;
    int64_t age_ms =
        ((int64_t)now.tv_sec - record.st_ctim.tv_sec) * 1000 + (now.tv_nsec - record.st_ctim.tv_nsec) / NS_PER_MS;
    return llabs(age_ms) >= delay_ms_of(driver);
}

static bool find_used_layers(const Oci *driver, json_t *kept)
{
    const OrchHost *host = driver->host;
    ORCH_AUTO_STRINGS OrchStrings images = store_list(host, IMAGES), runs = store_list(host, RUNS);
    bool is_known = true;
    for (size_t i = 0; i < images.count; i++) {
        ORCH_AUTO_FREE char *path = store_path(host, IMAGES, images.items[i]);
        if (!has_expired(driver, path) || unlink(path) != 0)
            is_known &= keep_layers(path, kept);
    }
    for (size_t i = 0; i < runs.count; i++) {
        ORCH_AUTO_FREE char *path = store_run_path(host, runs.items[i], IMAGE_RECORD);
        is_known &= keep_layers(path, kept);
    }
    return is_known;
}

/* Under the lock it only renames, so that no start waits long. Returns what in the staging folder is nobody's. */
static OrchStrings set_aside(const Oci *driver, OrchCall *call)
{
    const OrchHost *host = driver->host;
    ORCH_AUTO_CLOSE int lock = store_lock(host, LOCK_EX | LOCK_NB);
    /* To wait in flock could keep the plugin from ending for as long as a pull takes. */
    while (lock < 0 && errno == EWOULDBLOCK && orch_sleep(call, LEAST_PERIOD_MS))
        lock = store_lock(host, LOCK_EX | LOCK_NB);
    json_auto_t *kept = json_object();
    if (lock < 0 || !find_used_layers(driver, kept))
        return (OrchStrings){0};
    ORCH_AUTO_STRINGS OrchStrings layers = store_list(host, LAYERS);
    for (size_t i = 0; i < layers.count; i++) {
        ORCH_AUTO_FREE char *from = store_path(host, LAYERS, layers.items[i]),
                            *to = store_path(host, STAGING, "XXXXXX");
        if (!json_object_get(kept, layers.items[i]) && rename(from, mkdtemp(to) ?: to) != 0)
            orch_log(host, ORCH_LOG_WARNING, "cannot remove the layer %s: %s", from, strerror(errno));
    }
    return store_list(host, STAGING);
}

static void collect(const Oci *driver, OrchCall *call)
{
    ORCH_AUTO_STRINGS OrchStrings unwanted = set_aside(driver, call);
    /* A loss of power must not bring back a layer that has lost some of its files. */
    if (unwanted.count == 0 || !store_sync(driver->host, LAYERS))
        return;
    for (size_t i = 0; i < unwanted.count; i++) {
        ORCH_AUTO_FREE char *path = store_path(driver->host, STAGING, unwanted.items[i]);
        if (!remove_tree(AT_FDCWD, path))
            orch_log(driver->host, ORCH_LOG_WARNING, "cannot remove %s: %s", path, strerror(errno));
    }
}

static void *run(void *context)
{
    const Oci *driver = context;
    OrchLocalCall local = orch_local_call(driver->gc_stop_fd);
    do
        collect(driver, &local.call);
    while (orch_sleep(&local.call, (int)MIN(MAX(delay_ms_of(driver) / 2, LEAST_PERIOD_MS), MOST_PERIOD_MS)));
    return NULL;
}

/* A node that has never run an image has no such thread. */
void gc_start(Oci *driver)
{
    ORCH_AUTO_FREE char *layers = driver->host->data_dir ? store_path(driver->host, LAYERS, "") : NULL;
    pthread_mutex_lock(&driver->lock);
    if (driver->gc_stop_fd < 0 && layers && access(layers, F_OK) == 0 &&
        (driver->gc_stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
        pthread_create(&driver->gc_thread, NULL, run, driver) != 0) {
        close(driver->gc_stop_fd); /* The next probe tries again. */
        driver->gc_stop_fd = -1;
    }
    pthread_mutex_unlock(&driver->lock);
}

void gc_stop(Oci *driver)
{
    if (driver->gc_stop_fd < 0)
        return;
    eventfd_write(driver->gc_stop_fd, 1);
    pthread_join(driver->gc_thread, NULL);
    close(driver->gc_stop_fd);
}
