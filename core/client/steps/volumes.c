/* The step that has volume plugins mount an allocation's dynamic volumes, and unmount them. */
#include "client/steps/tables.h"
#include "plugin/interfaces/volume.h"

typedef struct {
    const AssignedVolume *assigned;
    Plugin *plugin; /* borrowed, until it has been called; NULL if the node has lost it */
    char *path;
} Mount;

typedef struct {
    Alloc *alloc;
    char *volumes_dir;
    VEC(Mount) list;
} Mounts;

/* Whether a plugin stands between the volume and the tasks. */
static bool is_mounted(const Client *client, const Volume *volume)
{
    const Plugin *plugin = volume_find_plugin(client->registry, volume->plugin);
    return plugin ? volume_plugin_mounts(plugin) : volume->needs_mount;
}

static Mounts *mounts_new(const AllocRunner *runner)
{
    const Client *client = runner->client;
    Mounts *mounts = NEW(Mounts);
    mounts->alloc = record_ref(runner->stored.alloc);
    mounts->volumes_dir = xstrdup(client->config->client.host_volumes_dir);
    VEC_EACH (assigned, &alloc_assignment(mounts->alloc)->volumes) {
        Plugin *plugin = volume_find_plugin(client->registry, assigned->volume->plugin);
        if (is_mounted(client, assigned->volume))
            vec_push(&mounts->list, (Mount){assigned, .plugin = plugin ? plugin_borrow(plugin) : NULL});
    }
    return mounts;
}

static void mounts_free(void *data)
{
    AUTO_FREE Mounts *mounts = data;
    VEC_EACH (mount, &mounts->list) {
        plugin_free(mount.plugin);
        free(mount.path);
    }
    vec_free(&mounts->list);
    record_unref(mounts->alloc);
    free(mounts->volumes_dir);
}

static Error *change(const Mounts *mounts, Mount *mount, Call *call, bool is_mounting)
{
    const Volume *volume = mount->assigned->volume;
    VolumeCall what = {mount->plugin, mounts->volumes_dir, volume, mounts->alloc->id,
                       records_find(&alloc_group(mounts->alloc)->volumes, mount->assigned->label)};
    Error *error = !what.plugin || !what.request ? error_new(ERROR_UNAVAILABLE, "this node has no volume plugin %s",
                                                             text_or_empty(volume->plugin))
                   : is_mounting                 ? volume_plugin_mount(what, call, &mount->path)
                                                 : volume_plugin_unmount(what, call);
    /* Here rather than on the loop: after a reload, this unloads the plugin, which blocks. */
    plugin_free(TAKE(mount->plugin));
    return error_wrap(error, "cannot %s the volume \"%s\"", is_mounting ? "mount" : "unmount", volume->name);
}

static void note_intent(void *context)
{
    AllocRunner *runner = context;
    VEC_EACH (assigned, &alloc_assignment(runner->stored.alloc)->volumes)
        runner->stored.progress->holds_volumes |= is_mounted(runner->client, assigned->volume);
}

static Error *mount_all(void *data, Call *call)
{
    Mounts *mounts = data;
    for (size_t at = 0; at < mounts->list.count; at++)
        TRY(change(mounts, &mounts->list.items[at], call, true));
    return NULL;
}

static void on_mounted(void *data, void *context, const Error *error)
{
    const Mounts *mounts = data;
    AllocRunner *runner = context;
    for (size_t at = 0; !error && at < mounts->list.count; at++)
        string_map_set(&runner->stored.progress->volume_paths, mounts->list.items[at].assigned->label,
                       mounts->list.items[at].path);
    runner->changed = true;
}

static StepResult prepare(void *context)
{
    static const StepJob job = {"mount", WORK_START, 0, mount_all, on_mounted, mounts_free};
    AllocRunner *runner = context;
    note_intent(runner); /* A reload may have brought a plugin that mounts. */
    return runner->stored.progress->holds_volumes ? (StepResult){&job, .data = mounts_new(runner)} : (StepResult){0};
}

static Error *unmount_all(void *data, Call *call)
{
    Mounts *mounts = data;
    Error *first = NULL;
    for (size_t at = mounts->list.count; at-- > 0;) {
        AUTO_ERROR Error *error = change(mounts, &mounts->list.items[at], call, false);
        first = first ?: TAKE(error);
    }
    return first;
}

static void on_unmounted(void *data, void *context, const Error *error)
{
    (void)data, (void)error;
    AllocRunner *runner = context;
    runner->stored.progress->holds_volumes = false;
    string_map_free(&runner->stored.progress->volume_paths);
    store_put(runner->client->store, &runner->stored, false);
}

static StepResult release(void *context)
{
    static const StepJob job = {"unmount", WORK_STOP, 0, unmount_all, on_unmounted, mounts_free};
    const AllocRunner *runner = context;
    return runner->stored.progress->holds_volumes ? (StepResult){&job, .data = mounts_new(runner)} : (StepResult){0};
}

const RunnerStep volumes_step = {.note_intent = note_intent, .prepare = prepare, .release = release};
