/* Gets images to the engine, once for all the tasks that want one at the same time. */
#include <sys/param.h>

#include "drivers/docker/docker.h"
#include "orch/util/registry.h"

#define REFERENCE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@"

enum {
    REFERENCE_MAX = 512,
    REPORT_MS = 10000,
    WAIT_STEP_MS = 20,
    /* An unused image may be removed, by any agent, just before a container is made of it. */
    CREATE_ATTEMPTS = 3,
    EMPTY_TAR_BYTES = 1024,
};

typedef struct {
    Docker *driver;
    OrchCall *call;
    const OrchTask *task;
    ImageSource source;
    const char *reference;
    char *auth;
    json_t *layers; /* the bytes downloaded of each */
    int64_t reported_ms;
    char error[ORCH_MESSAGE_MAX / 2];
    bool retry, was_answered;
} Fetcher;

char *image_reference(OrchCall *call, const char *image)
{
    const char *name = orch_skip_prefix(image, "https://") ?: orch_skip_prefix(image, "http://") ?: image;
    if (!*name || name[strspn(name, REFERENCE_CHARACTERS)] || strchr("/.:@", *name) || strstr(name, "/.") ||
        strstr(name, "//") || strlen(name) > REFERENCE_MAX) {
        orch_fail(call, ORCH_INVALID, "image: \"%s\" is not the name of an image, such as redis:7", image);
        return NULL;
    }
    return orch_format("%s%s", name, strchr(strrchr(name, '/') ?: name, ':') ? "" : ":latest");
}

static void report_progress(Fetcher *fetcher)
{
    json_int_t bytes = 0;
    const char *layer;
    json_t *count;
    json_object_foreach(fetcher->layers, layer, count) bytes += json_integer_value(count);
    ORCH_AUTO_FREE char *report =
        orch_format("Downloading the image %s: %.1f MiB so far, of %zu layers", fetcher->reference,
                    (double)bytes / (1 << 20), json_object_size(fetcher->layers));
    fetcher->call->progress(fetcher->call, report);
    fetcher->reported_ms = orch_monotonic_ms();
}

/* The engine answers 200, and then tells of progress or failure in lines of JSON. */
static size_t consume_events(void *context, const char *bytes, size_t size)
{
    Fetcher *fetcher = context;
    const char *line = bytes;
    for (const char *end; (end = memchr(line, '\n', size - (size_t)(line - bytes))); line = end + 1) {
        json_auto_t *event = json_loadb(line, (size_t)(end - line), 0, NULL);
        const char *error = *orch_json_text(event, "error") ? orch_json_text(event, "error")
                                                            : orch_json_text(event, "errorDetail.message");
        if (*error)
            snprintf(fetcher->error, sizeof fetcher->error, "%s", error);
        if (!orch_equal(orch_json_text(event, "status"), "Downloading"))
            continue;
        json_object_set(fetcher->layers, orch_json_text(event, "id"), orch_json_at(event, "progressDetail.current"));
        if (orch_monotonic_ms() - fetcher->reported_ms >= REPORT_MS)
            report_progress(fetcher);
    }
    return (size_t)(line - bytes);
}

static FILE *open_archive(Fetcher *fetcher)
{
    static char empty[EMPTY_TAR_BYTES];
    if (fetcher->source == IMAGE_EMPTY)
        return orch_allocated(fmemopen(empty, sizeof empty, "r"));
    OrchLocalCall local = orch_local_call(-1);
    int fd = orch_container_open_archive(&local.call, fetcher->task);
    snprintf(fetcher->error, sizeof fetcher->error, "%.500s", local.message);
    return fd < 0 ? NULL : orch_allocated(fdopen(fd, "r"));
}

static bool transfer(Fetcher *fetcher, const char *auth)
{
    const OrchValue *settings = fetcher->driver->settings;
    int64_t timeout_ns =
        orch_get_int(fetcher->task->config, "image_pull_timeout") ?: orch_get_int(settings, "image_pull_timeout");
    AUTO_REQUEST Request request = {.method = "POST", .header = auth, .consume = consume_events, .context = fetcher};
    request.timeout_ms = MAX(timeout_ns / 1000000, 1);
    fetcher->error[0] = '\0';
    if (fetcher->source == IMAGE_PULLED)
        request.silence_ms = MAX(orch_get_int(settings, "pull_activity_timeout") / 1000000, 0);
    else if (!(request.upload = open_archive(fetcher)))
        return fetcher->retry = false;
    ORCH_AUTO_FREE char *path = fetcher->source == IMAGE_LOADED ? orch_format("load?quiet=1")
                                : fetcher->source == IMAGE_EMPTY
                                    ? orch_format("create?fromSrc=-&repo=%s", fetcher->reference)
                                    : orch_format("create?fromImage=%s", fetcher->reference);
    int64_t began_ms = orch_monotonic_ms();
    bool answered = engine_request(&fetcher->driver->engine, fetcher->call, &request, "/images/%s", path);
    if (request.upload)
        fclose(request.upload);
    /* libcurl may give up a moment early. */
    bool is_overall = orch_monotonic_ms() - began_ms >= request.timeout_ms - WAIT_STEP_MS;
    if (request.timed_out)
        snprintf(fetcher->error, sizeof fetcher->error, "it ran past its %s of %gs",
                 is_overall ? "image_pull_timeout" : "pull_activity_timeout",
                 (double)(is_overall ? request.timeout_ms : request.silence_ms) / 1000);
    else if (!answered)
        snprintf(fetcher->error, sizeof fetcher->error, "%s", request.message);
    /* No registry's no is final: an image may yet be pushed, and a login may be renewed. An archive stays as it is. */
    fetcher->retry = fetcher->source == IMAGE_PULLED || request.status == 0;
    fetcher->was_answered = request.status != 0;
    return answered && !fetcher->error[0];
}

/* Sets `id` to the image's, or to NULL if the engine does not have it. */
static bool look_up(Fetcher *fetcher, char **id)
{
    AUTO_REQUEST Request info = {0};
    if (engine_request(&fetcher->driver->engine, fetcher->call, &info, "/images/%s/json", fetcher->reference))
        *id = orch_format("%s", orch_json_text(info.json, "Id"));
    snprintf(fetcher->error, sizeof fetcher->error, "%s", info.message);
    fetcher->retry = info.status / 100 != 4;
    return *id || info.status == HTTP_NOT_FOUND;
}

static bool must_fetch(const Fetcher *fetcher)
{
    return fetcher->source == IMAGE_LOADED ||
           (fetcher->source == IMAGE_PULLED && (orch_get_bool(fetcher->task->config, "force_pull") ||
                                                orch_equal(strrchr(fetcher->reference, ':'), ":latest")));
}

static void announce(const Fetcher *fetcher, const char *verb)
{
    ORCH_AUTO_FREE char *message = orch_format("%s the image %s", verb, fetcher->reference);
    if (fetcher->source != IMAGE_EMPTY)
        fetcher->call->progress(fetcher->call, message);
}

static bool lead(Fetcher *fetcher)
{
    ORCH_AUTO_FREE char *old_id = NULL, *new_id = NULL;
    if (!look_up(fetcher, &old_id))
        return false;
    if (old_id && !must_fetch(fetcher))
        return true;
    /* An image that someone else put there under this name is theirs, even when it is brought up to date. */
    bool is_ours = !old_id || gc_touch_image(fetcher->driver, fetcher->reference, old_id, false);
    announce(fetcher, fetcher->source == IMAGE_LOADED ? "Loading" : "Downloading");
    bool fetched = transfer(fetcher, fetcher->auth);
    if (!fetched && fetcher->was_answered && fetcher->auth && orch_get_bool(fetcher->task->config, "auth_soft_fail")) {
        ORCH_AUTO_FREE char *message = orch_format("Trying without the login, after this failure: %s", fetcher->error);
        fetcher->call->progress(fetcher->call, message);
        fetched = transfer(fetcher, NULL);
    }
    if (!fetched || !look_up(fetcher, &new_id) || !new_id)
        return false;
    gc_touch_image(fetcher->driver, fetcher->reference, new_id, is_ours);
    return true;
}

static bool fetch(void *context, OrchCall *call)
{
    Fetcher fetcher = *(const Fetcher *)context;
    fetcher.call = call;
    if (lead(&fetcher))
        return true;
    if (call->cancelled(call))
        return orch_fail(call, ORCH_CANCELLED, "cancelled while getting the image %s", fetcher.reference);
    return fetcher.retry
               ? orch_fail_for_now(call, ORCH_FAILED, "cannot get the image %s: %s", fetcher.reference, fetcher.error)
               : orch_fail(call, ORCH_NOT_FOUND, "cannot get the image %s: %s", fetcher.reference, fetcher.error);
}

/* A task shares only a fetch that it would have made in the same way. */
static bool fetch_or_wait(Fetcher *fetcher)
{
    const OrchValue *config = fetcher->task->config;
    bool is_empty = fetcher->source == IMAGE_EMPTY;
    ORCH_AUTO_FREE char *key = is_empty ? orch_format("%s", fetcher->reference)
                                        : orch_format("%s %s %d %d %lld %s", fetcher->reference, fetcher->auth ?: "",
                                                      must_fetch(fetcher), orch_get_bool(config, "auth_soft_fail"),
                                                      (long long)orch_get_int(config, "image_pull_timeout"),
                                                      fetcher->source == IMAGE_LOADED ? fetcher->task->run_id : "");
    ORCH_AUTO_FREE char *notice =
        orch_format("Waiting for another task's download of the image %s", fetcher->reference);
    return orch_pull_shared(&fetcher->driver->pulls, fetcher->call, key, is_empty ? NULL : notice, fetch, fetcher);
}

/* Sets `header` to the one that a pull needs, or leaves it NULL if there are no credentials. */
static bool auth_header(const Docker *driver, OrchCall *call, const OrchTask *task, const char *reference,
                        char **header)
{
    const OrchRegistryAuth auth = {"docker", orch_get(task->config, "auth"), orch_get(driver->settings, "auth")};
    json_auto_t *credentials = NULL;
    if (!orch_registry_credentials(driver->host, call, &auth, reference, &credentials))
        return false;
    ORCH_AUTO_FREE char *encoded = credentials ? orch_registry_encode(credentials) : NULL;
    *header = encoded ? orch_format("X-Registry-Auth: %s", encoded) : NULL;
    return true;
}

static bool provide(Fetcher *fetcher)
{
    OrchCall *call = fetcher->call;
    ORCH_AUTO_FREE char *id = NULL, *auth = NULL;
    if (!look_up(fetcher, &id))
        return false;
    if (id && !must_fetch(fetcher)) {
        gc_touch_image(fetcher->driver, fetcher->reference, id, false);
        return true;
    }
    if (fetcher->source == IMAGE_PULLED &&
        !auth_header(fetcher->driver, call, fetcher->task, fetcher->reference, &auth) &&
        !orch_get_bool(fetcher->task->config, "auth_soft_fail"))
        return false;
    fetcher->auth = auth;
    return fetch_or_wait(fetcher);
}

/* Podman gives no status of its own for a name that is taken, so any failure may be that. */
static bool create_named(Docker *driver, OrchCall *call, Request *create, const char *name)
{
    for (int64_t began_ms = orch_monotonic_ms(), attempt = 0;; attempt++) {
        if (engine_request(&driver->engine, call, create, "/containers/create?name=%s", name))
            return true;
        if (create->status == 0 || create->status == HTTP_NOT_FOUND)
            return false;
        NameHolder holder = container_free_name(driver, call, name, orch_json_at(create->body, "Labels"));
        if (holder == NAME_OF_THIS_RUN)
            return true;
        /* Its holder may have gone just now. Docker also keeps a name for a container that it does not show yet. */
        bool may_be_free = holder == NAME_OF_EARLIER_RUN || create->status == HTTP_CONFLICT || attempt == 0;
        if (!may_be_free || orch_monotonic_ms() - began_ms > INSPECT_MS)
            return false;
        if (attempt > 0 && !orch_sleep(call, 5 * WAIT_STEP_MS))
            return false;
    }
}

bool image_instantiate(Docker *driver, OrchCall *call, const OrchTask *task, ImageSource source, const char *name,
                       const json_t *body, ContainerId *id)
{
    for (int attempt = 1;; attempt++) {
        json_auto_t *layers = json_object();
        /* The first report comes early, to show that the download has begun. */
        Fetcher fetcher = {driver,
                           call,
                           task,
                           source,
                           orch_json_text(body, "Image"),
                           .layers = layers,
                           .reported_ms = orch_monotonic_ms() - REPORT_MS + 1000};
        if (!provide(&fetcher))
            return false;
        AUTO_REQUEST Request create = {.method = "POST", .body = body};
        if (create_named(driver, call, &create, name)) {
            snprintf(id->text, sizeof id->text, "%s", orch_json_text(create.json, "Id"));
            size_t index;
            const json_t *warning;
            json_array_foreach(orch_json_at(create.json, "Warnings"), index, warning)
                call->progress(call, json_string_value(warning));
            return true;
        }
        if (create.status != HTTP_NOT_FOUND || attempt == CREATE_ATTEMPTS)
            return pins_explain(call, &create);
    }
}
