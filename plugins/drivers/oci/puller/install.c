/* Puts an image's layers in the store: all of them, or none. */
#include "drivers/oci/puller/install.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <time.h>

#include "drivers/oci/files.h"
#include "drivers/oci/puller/http.h"
#include "drivers/oci/puller/layer.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

/* Every image lies on this layer, which saves each container making its usual mount points. */
#define BASE_LAYER "mount-points"
#define NEW_LAYERS "new"
#define MB (1 << 20)

enum {
    WORKERS = 4,
    FIRST_REPORT_SECONDS = 1,
    REPORT_SECONDS = 10,
};

typedef struct {
    const ImageLayer *described;
    char name[DIGEST_MAX + 1];
    bool is_new;
    LayerTree tree; /* of a layer that is stored already, only the root */
} Layer;

typedef struct {
    Source *source;
    UnpackOptions options;
    int store, staged;
    Layer layers[LAYERS_MAX + 1];
    size_t count;

    Layer *queue[LAYERS_MAX];
    size_t queued;
    atomic_size_t next;
    _Atomic int64_t received;
    sem_t ended; /* counts the workers that have */
    int stop_fd;
    atomic_flag has_failed;
    OrchLocalCall failure; /* the first */
} Install;

static void install_free(Install *install)
{
    for (size_t i = 0; i < install->count; i++)
        layer_tree_free(&install->layers[i].tree);
    orch_close_pointee(&install->store);
    orch_close_pointee(&install->staged);
    orch_close_pointee(&install->stop_fd);
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool add_layer(Install *install, OrchCall *call, const char *name, const ImageLayer *described)
{
    int root = open_folder(install->store, name);
    bool is_new = root < 0;
    if (is_new && (mkdirat(install->staged, name, 0755) != 0 || (root = open_folder(install->staged, name)) < 0))
        return fail_to(call, "make the folder of the layer", name);
    Layer *layer = &install->layers[install->count++];
    *layer = (Layer){described, .is_new = is_new, .tree = layer_tree_new(root)};
    snprintf(layer->name, sizeof layer->name, "%s", name);
    if (is_new && described)
        install->queue[install->queued++] = layer;
    return true;
}

static bool add_base_layer(Install *install, OrchCall *call)
{
    static const char *const paths[] = {"alloc/",   "dev/", "etc/",         "local/",    "proc/",
                                        "secrets/", "sys/", "etc/hostname", "etc/hosts", "etc/resolv.conf"};
    if (!add_layer(install, call, BASE_LAYER, NULL))
        return false;
    int root = install->layers[0].tree.root;
    for (size_t i = 0; install->layers[0].is_new && i < ORCH_COUNT_OF(paths); i++) {
        bool is_folder = paths[i][strlen(paths[i]) - 1] == '/';
        if ((is_folder ? mkdirat(root, paths[i], 0755) : mknodat(root, paths[i], S_IFREG | 0644, 0)) != 0)
            return fail_to(call, "make the mount point", paths[i]);
    }
    return true;
}

static int by_size_falling(const void *a, const void *b)
{
    int64_t first = (*(Layer *const *)a)->described->blob.size, second = (*(Layer *const *)b)->described->blob.size;
    return (first < second) - (first > second);
}

static bool plan(Install *install, OrchCall *call, const Image *image)
{
    if (!add_base_layer(install, call))
        return false;
    Digest chain_id;
    for (size_t i = 0; i < image->layer_count; i++) {
        const Digest *diff_id = &image->layers[i].diff_id;
        ORCH_AUTO_FREE char *chain = i == 0 ? NULL : orch_format("%s %s", chain_id.text, diff_id->text);
        chain_id = chain ? digest_of("sha256:", chain, strlen(chain)) : *diff_id;
        /* An image could give another's chain id as the digest of its first layer, which is never fetched if it is
         * stored. So the two kinds have different names. */
        ORCH_AUTO_FREE char *name = orch_format("%s%s", chain ? "" : "0-", strchr(chain_id.text, ':') + 1);
        if (!add_layer(install, call, name, &image->layers[i]))
            return false;
    }
    /* The largest takes longest, so it starts first. */
    qsort(install->queue, install->queued, sizeof *install->queue, by_size_falling);
    return true;
}

static void note_failure(Install *install, const Layer *layer, const OrchLocalCall *local)
{
    if (atomic_flag_test_and_set(&install->has_failed))
        return;
    const ImageLayer *described = layer->described;
    orch_fail(&install->failure.call, local->code, "the layer %.19s: %s",
              *described->blob.digest ? described->blob.digest : described->diff_id.text, local->message);
    eventfd_write(install->stop_fd, 1);
}

static void *work(void *context)
{
    Install *install = context;
    OrchLocalCall local = orch_local_call(install->stop_fd);
    for (size_t next; !local.call.cancelled(&local.call) && (next = install->next++) < install->queued;) {
        Layer *layer = install->queue[next];
        AUTO_STREAM Stream *stream =
            install->source->open(install->source, &local.call, &layer->described->blob, false);
        if (!stream || !layer_unpack(stream, &local.call, layer->described, &install->options, &layer->tree))
            note_failure(install, layer, &local);
    }
    http_end_thread();
    sem_post(&install->ended);
    return NULL;
}

static void report(Install *install, OrchCall *call, const char *image)
{
    double total = 0;
    for (size_t i = 0; i < install->queued; i++)
        total += (double)MAX(install->queue[i]->described->blob.size, 0);
    ORCH_AUTO_FREE char *line = orch_format("Downloading the image %s: %.1f of %.1f MiB, in %zu layers", image,
                                            (double)install->received / MB, total / MB, install->queued);
    if (total > 0)
        call->progress(call, line);
}

static bool unpack_all(Install *install, OrchCall *call, const char *image)
{
    pthread_t threads[WORKERS];
    size_t started = 0;
    sem_init(&install->ended, 0, 0);
    while (started < MIN(install->queued, WORKERS) && pthread_create(&threads[started], NULL, work, install) == 0)
        started++;
    if (started == 0)
        work(install);
    struct timespec next_report;
    clock_gettime(CLOCK_MONOTONIC, &next_report);
    next_report.tv_sec += FIRST_REPORT_SECONDS;
    /* ThreadSanitizer does not see a join that has a deadline on this clock. */
    for (size_t ended = 0; ended < started;) {
        if (sem_clockwait(&install->ended, CLOCK_MONOTONIC, &next_report) == 0) {
            ended++;
        } else if (errno == ETIMEDOUT) {
            report(install, call, image);
            next_report.tv_sec += REPORT_SECONDS;
        }
    }
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    return !*install->failure.message || orch_fail(call, install->failure.code, "%s", install->failure.message);
}

static bool finish_all(Install *install, OrchCall *call)
{
    int roots[LAYERS_MAX + 1];
    for (size_t i = 0; i < install->count; i++) {
        Layer *layer = &install->layers[i];
        OrchLocalCall local = orch_local_call(-1);
        if (layer->is_new && !layer_tree_finish(&layer->tree, &local.call, roots, i))
            return orch_fail(call, local.code, "its layer number %zu: %s", i, local.message);
        roots[i] = layer->tree.root;
    }
    return true;
}

bool record_write(OrchCall *call, const PullRequest *request, const json_t *record)
{
    ORCH_AUTO_FREE char *path = orch_format("%s/" IMAGE_RECORD, request->staging);
    ORCH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ORCH_AUTO_FREE char *text = orch_allocated(json_dumps(record, JSON_COMPACT));
    return (fd >= 0 && dprintf(fd, "%s\n", text) > 0 && fsync(fd) == 0) || fail_to(call, "write", path);
}

static bool describe_image(const Install *install, OrchCall *call, const PullRequest *request,
                           const Reference *reference, const Image *image)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < install->count; i++) {
        /* Overlayfs does not heed this on a layer's root. */
        if (fgetxattr(install->layers[i].tree.root, OPAQUE_ATTRIBUTE, NULL, 0) > 0)
            while (json_array_size(layers) > 1)
                json_array_remove(layers, 1);
        json_array_append_new(layers, json_string(install->layers[i].name));
    }
    json_auto_t *record =
        json_pack("{ss ss ss sO? so}", "name", reference->name, "id", image->id.text, "digest", image->digest.text,
                  "config", json_object_get(image->configuration, "config"), "layers", layers);
    return record_write(call, request, record);
}

/* Another pull may have stored the same layer meanwhile. */
static bool publish(const Install *install, OrchCall *call)
{
    bool has_new = false;
    for (size_t i = 0; i < install->count; i++)
        has_new |= install->layers[i].is_new;
    if (has_new && syncfs(install->staged) != 0)
        return fail_to(call, "write", "the layers to the disk");
    for (size_t i = 0; i < install->count; i++) {
        const char *name = install->layers[i].name;
        if (install->layers[i].is_new &&
            renameat2(install->staged, name, install->store, name, RENAME_NOREPLACE) != 0 && errno != EEXIST)
            return fail_to(call, "store the layer", name);
    }
    return fsync(install->store) == 0 || fail_to(call, "write", "the layers to the disk");
}

bool image_install(Source *source, OrchCall *call, const PullRequest *request, const Reference *reference,
                   const Image *image)
{
    ORCH_AUTO_FREE char *staged = orch_format("%s/" NEW_LAYERS, request->staging);
    /* An attempt at another endpoint may have left some. */
    if (!remove_tree(AT_FDCWD, staged) || mkdir(staged, 0700) != 0)
        return fail_to(call, "make", staged);
    __attribute__((cleanup(install_free))) Install install = {
        .source = source,
        .options = {request->max_layer_bytes, request->max_layer_files, &install.received},
        .store = open_folder(AT_FDCWD, request->layers),
        .staged = open_folder(AT_FDCWD, staged),
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .has_failed = ATOMIC_FLAG_INIT,
        .failure = orch_local_call(-1),
    };
    if (install.store < 0 || install.staged < 0 || install.stop_fd < 0)
        return fail_to(call, "open", request->layers);
    return plan(&install, call, image) && unpack_all(&install, call, request->image) && finish_all(&install, call) &&
           describe_image(&install, call, request, reference, image) && publish(&install, call);
}
