/* Gets a task's image into the store, by way of the puller, and makes it the run's. */
#include <errno.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "drivers/oci/files.h"
#include "drivers/oci/oci.h"
#include "drivers/oci/store.h"
#include "orch/util/helper.h"
#include "orch/util/registry.h"
#include "orch/util/wait.h"

enum {
    NS_PER_MS = 1000000,
    MB_SHIFT = 20,
    /* A link fails if the record is replaced just then. */
    LINK_ATTEMPTS = 4,
};

typedef struct {
    Oci *driver;
    const OrchTask *task;
    const char *image; /* as the task names it */
    Reference reference;
    bool must_fetch;
    int archive; /* or -1 */
    json_t *endpoints;
} Pull;

static const OrchValue *registry_settings(const Oci *driver, const char *host)
{
    ORCH_EACH (block, orch_get(driver->settings, "registry"))
        if (orch_equal(orch_get_string(block, "host"), host))
            return block;
    return NULL;
}

/* A task's own login is for its image's registry, so a mirror gets only what the operator has for the mirror. */
static bool add_endpoint(Pull *pull, OrchCall *call, const char *address, const OrchValue *of_task)
{
    const Oci *driver = pull->driver;
    const char *rest = strstr(address, "://") ? strstr(address, "://") + strlen("://") : address;
    ORCH_AUTO_FREE char *host = orch_format("%.*s", (int)strcspn(rest, "/"), rest);
    ORCH_AUTO_FREE char *image =
        orch_format("%s%s/any", host, strpbrk(host, ".:") || orch_equal(host, "localhost") ? "" : ":443");
    const OrchValue *settings = registry_settings(driver, host);
    const OrchRegistryAuth auth = {"oci", of_task, orch_get(driver->settings, "auth")};
    bool is_soft = orch_get_bool(pull->task->config, "auth_soft_fail");
    json_t *credentials = NULL;
    if (!orch_registry_credentials(driver->host, call, &auth, image, &credentials) && !is_soft)
        return false;
    json_auto_t *anonymous = json_pack(
        "{ss% ss ss* sb}", "address", address, strlen(address) - (address[strlen(address) - 1] == '/'), "host", host,
        "ca_file", orch_get_nonempty(settings, "ca_file"), "insecure", orch_get_bool(settings, "insecure"));
    if (credentials) {
        json_t *endpoint = json_copy(anonymous);
        json_object_set_new(endpoint, "credentials", credentials);
        json_array_append_new(pull->endpoints, endpoint);
    }
    if (!credentials || is_soft)
        json_array_append(pull->endpoints, anonymous);
    return true;
}

static bool list_endpoints(Pull *pull, OrchCall *call)
{
    const char *registry = pull->reference.registry;
    const OrchValue *settings = registry_settings(pull->driver, registry);
    const OrchValue *verify = orch_get(orch_get(pull->task->config, "auth"), "tls_verify");
    /* Any task on the node can run what is pulled, so whom to trust is for the operator to say. */
    if (verify && !verify->integer && !orch_get_bool(settings, "insecure") && !orch_get_nonempty(settings, "ca_file"))
        return refuse_key(
            call, "auth.tls_verify", "false",
            "the operator has given the registry no ca_file or insecure in the plugin's `registry` block");
    ORCH_EACH (mirror, orch_get(settings, "mirrors"))
        if (!add_endpoint(pull, call, mirror->string, NULL))
            return false;
    return add_endpoint(pull, call, registry, orch_get(pull->task->config, "auth"));
}

static int timeout_ms_of(const Pull *pull)
{
    int64_t timeout_ns = orch_get_int(pull->task->config, "image_pull_timeout")
                             ?: orch_get_int(pull->driver->settings, "image_pull_timeout");
    return (int)MIN(MAX(timeout_ns / NS_PER_MS, 1), INT_MAX);
}

static char *request_text(const Pull *pull, const char *staging, json_t *stored)
{
    const OrchValue *settings = pull->driver->settings;
    ORCH_AUTO_FREE char *layers = store_path(pull->driver->host, LAYERS, "");
    ORCH_AUTO_FREE char *archive = orch_format("/proc/%d/fd/%d", getpid(), pull->archive);
    const PullRequest request = {
        .image = pull->image,
        .staging = staging,
        .layers = layers,
        .archive = pull->archive < 0 ? "" : archive,
        .endpoints = json_incref(pull->endpoints),
        .stored = json_incref(stored) ?: json_null(),
        .certs_dir = orch_get_string(settings, "certs_dir"),
        .timeout_ms = timeout_ms_of(pull),
        .silence_ms = MAX(orch_get_int(settings, "pull_activity_timeout") / NS_PER_MS, 0),
        .max_layer_bytes = orch_get_int(settings, "max_layer_mb") << MB_SHIFT,
        .max_layer_files = orch_get_int(settings, "max_layer_files"),
    };
    json_auto_t *json = json_pack(PULL_REQUEST_FORMAT, PULL_REQUEST_MEMBERS(, request));
    return json_dumps(json, JSON_COMPACT);
}

/* Every failure is left to the restart policy, since a registry's answer may change. */
static bool run_puller(const Pull *pull, OrchCall *call, const char *staging, json_t *stored)
{
    const OrchHost *host = pull->driver->host;
    ORCH_AUTO_FREE char *program = orch_format("%s/" PULLER, host->plugin_dir),
                        *request = request_text(pull, staging, stored);
    if (!request)
        return orch_fail(call, ORCH_INVALID,
                         "a registry's settings and login, and the path of the data folder, must be UTF-8");
    /* It gets the agent's environment, which has its proxies and certificate authorities. */
    ORCH_AUTO_HELPER OrchHelper helper = {.argv = (const char *[]){program, NULL},
                                          .input = request,
                                          .timeout_ms = timeout_ms_of(pull),
                                          .supervisor = host,
                                          .reports_progress = true};
    int64_t began_ms = orch_monotonic_ms();
    if (!orch_helper_run(call, &helper))
        return orch_monotonic_ms() - began_ms >= helper.timeout_ms &&
               orch_fail_for_now(call, ORCH_FAILED,
                                 "cannot get the image %s: it ran past its image_pull_timeout of %gs", pull->image,
                                 (double)helper.timeout_ms / 1000);
    ORCH_AUTO_FREE char *reason =
        *helper.errors ? orch_trimmed(helper.errors) : orch_format(PULLER " ended with status %d", helper.exit_code);
    return helper.exit_code == 0 ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot get the image %s: %s", pull->image, reason);
}

/* A record whose layers someone has removed counts for nothing. */
static json_t *read_record(const Pull *pull, const char *path)
{
    json_auto_t *record = json_load_file(path, 0, NULL);
    const json_t *layers = json_object_get(record, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        ORCH_AUTO_FREE char *layer =
            store_path(pull->driver->host, LAYERS, json_string_value(json_array_get(layers, i)) ?: "?");
        if (access(layer, F_OK) != 0)
            return NULL;
    }
    return orch_equal(orch_json_text(record, "name"), pull->reference.name) ? json_incref(record) : NULL;
}

static bool fetch(void *context, OrchCall *call)
{
    const Pull *pull = context;
    const OrchHost *host = pull->driver->host;
    ORCH_AUTO_FREE char *staging = store_path(host, STAGING, "XXXXXX"),
                        *stored = store_image_path(host, pull->reference.name);
    json_auto_t *present = read_record(pull, stored);
    if (present && !pull->must_fetch)
        return true;
    ORCH_AUTO_FREE char *notice =
        orch_format("%s the image %s", pull->archive < 0 ? "Downloading" : "Loading", pull->image);
    call->progress(call, notice);
    if (!mkdtemp(staging))
        return orch_fail_for_now(call, ORCH_FAILED, "cannot get the image %s: cannot make %s: %s", pull->image, staging,
                                 strerror(errno));
    ORCH_AUTO_FREE char *record = orch_format("%s/" IMAGE_RECORD, staging);
    ORCH_AUTO_FREE char *own = store_run_path(host, pull->task->run_id, IMAGE_RECORD);
    /* Another task may be loading a different image under the same name, so this one takes its own at once. */
    bool is_stored = run_puller(pull, call, staging, present) &&
                     ((link(record, own) == 0 && rename(record, stored) == 0 && store_sync(host, IMAGES)) ||
                      fail_to(call, "write", stored));
    OrchLocalCall quiet = orch_local_call(-1); /* The collector sees to what stays. */
    remove_tree_in_call(is_stored ? call : &quiet.call, staging);
    return is_stored;
}

/* A task shares only a pull that it would have made in the same way. */
static bool fetch_or_wait(Pull *pull, OrchCall *call)
{
    bool is_loaded = orch_get_nonempty(pull->task->config, "load");
    ORCH_AUTO_CLOSE int archive = pull->archive = is_loaded ? orch_container_open_archive(call, pull->task) : -1;
    json_auto_t *endpoints = pull->endpoints = json_array();
    if (is_loaded)
        return archive >= 0 && fetch(pull, call);
    if (!list_endpoints(pull, call))
        return false;
    ORCH_AUTO_FREE char *ways = json_dumps(endpoints, JSON_COMPACT | JSON_SORT_KEYS);
    ORCH_AUTO_FREE char *key =
        orch_format("%s %d %d %s", pull->reference.name, pull->must_fetch, timeout_ms_of(pull), ways ?: "");
    ORCH_AUTO_FREE char *notice = orch_format("Waiting for another task's download of the image %s", pull->image);
    return orch_pull_shared(&pull->driver->pulls, call, key, notice, fetch, pull);
}

/* The run's link is what is read, since a pull may replace the record at any time. */
static json_t *claim(const Pull *pull, OrchCall *call)
{
    ORCH_AUTO_FREE char *stored = store_image_path(pull->driver->host, pull->reference.name);
    ORCH_AUTO_FREE char *own = store_run_path(pull->driver->host, pull->task->run_id, IMAGE_RECORD);
    int result = link(stored, own);
    for (int attempt = 1; result != 0 && errno == ENOENT && attempt < LINK_ATTEMPTS; attempt++)
        result = link(stored, own);
    if (result != 0 && errno != EEXIST) {
        fail_to(call, "make", own);
        return NULL;
    }
    json_t *record = read_record(pull, own);
    if (!record) {
        unlink(own);
        orch_fail_for_now(call, ORCH_FAILED, "the image %s is not whole in %s", pull->image,
                          pull->driver->host->data_dir);
    }
    return record;
}

json_t *image_provide(Oci *driver, OrchCall *call, const OrchTask *task)
{
    Pull pull = {driver, task, .image = orch_get_string(task->config, "image")};
    if (!reference_parse(call, pull.image, &pull.reference))
        return NULL;
    pull.must_fetch = orch_get_nonempty(task->config, "load") || orch_get_bool(task->config, "force_pull") ||
                      orch_equal(pull.reference.version, "latest");
    ORCH_AUTO_CLOSE int lock = store_lock(driver->host, LOCK_SH);
    if (lock < 0) {
        fail_to(call, "lock", driver->host->data_dir);
        return NULL;
    }
    json_t *record = pull.must_fetch ? NULL : claim(&pull, call);
    return record ?: fetch_or_wait(&pull, call) ? claim(&pull, call) : NULL;
}
