/* Loads an image from an archive. Its parts come in any order, so it is unpacked first, as a layer would be. */
#include <errno.h>
#include <fcntl.h>

#include "drivers/oci/files.h"
#include "drivers/oci/puller/install.h"
#include "drivers/oci/puller/layer.h"
#include "drivers/oci/puller/sources.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

typedef struct {
    Source source;
    int root;
} Unpacked;

/* Only a regular file is opened, since the archive may have brought a device or a FIFO. */
static Stream *open_file(const Unpacked *unpacked, OrchCall *call, const char *path)
{
    ORCH_AUTO_CLOSE int found = open_beneath(unpacked->root, path, O_PATH, 0);
    ORCH_AUTO_FREE char *alias = orch_format("/proc/self/fd/%d", found);
    struct stat file;
    int fd = found >= 0 && fstat(found, &file) == 0 && S_ISREG(file.st_mode) ? open(alias, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        orch_fail(call, ORCH_INVALID, "the archive has no file \"%.200s\"", path);
    return fd < 0 ? NULL : stream_of_file(fd, "the archive");
}

static Stream *open_part(Source *source, OrchCall *call, const Descriptor *descriptor, bool is_manifest)
{
    (void)is_manifest;
    ORCH_AUTO_FREE char *path = orch_format("blobs/%s", descriptor->digest);
    if (!descriptor->file)
        *strchr(path, ':') = '/';
    return open_file((Unpacked *)source, call, descriptor->file ?: path);
}

static json_t *read_listing(const Unpacked *unpacked, OrchCall *call, const char *name)
{
    size_t size;
    AUTO_STREAM Stream *stream = open_file(unpacked, call, name);
    ORCH_AUTO_FREE char *text = stream ? stream_read_all(stream, call, name, DOCUMENT_MAX_BYTES, &size) : NULL;
    return text ? document_parse(call, name, text, size) : NULL;
}

static bool names_image(const char *name, const Reference *wanted)
{
    OrchLocalCall quiet = orch_local_call(-1);
    Reference reference;
    return name && reference_parse(&quiet.call, name, &reference) && orch_equal(reference.name, wanted->name);
}

static bool fail_for_name(OrchCall *call, const OrchStrings *names)
{
    ORCH_AUTO_FREE char *joined = orch_join(names, ", ");
    return orch_fail(call, ORCH_NOT_FOUND, "the archive has no image of that name; it has %.500s",
                     names->count ? joined : "none with a name");
}

static bool resolve_saved(Unpacked *unpacked, OrchCall *call, const json_t *entries, const Reference *reference,
                          const char *machine, Image *image)
{
    const json_t *chosen = NULL;
    ORCH_AUTO_STRINGS OrchStrings names = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *tags = json_object_get(json_array_get(entries, i), "RepoTags");
        for (size_t j = 0; j < json_array_size(tags); j++) {
            const char *tag = json_string_value(json_array_get(tags, j));
            orch_strings_add(&names, "%s", tag ?: "");
            chosen = names_image(tag, reference) ? json_array_get(entries, i) : chosen;
        }
    }
    if (names.count == 0 && json_array_size(entries) == 1)
        chosen = json_array_get(entries, 0);
    if (!chosen)
        return fail_for_name(call, &names);
    const json_t *layers = json_object_get(chosen, "Layers");
    if (json_array_size(layers) > LAYERS_MAX)
        return orch_fail(call, ORCH_INVALID, "it has %zu layers, and the limit is %d", json_array_size(layers),
                         LAYERS_MAX);
    for (; image->layer_count < json_array_size(layers); image->layer_count++)
        image->layers[image->layer_count].blob =
            (Descriptor){.size = -1, .file = json_string_value(json_array_get(layers, image->layer_count)) ?: ""};
    const Descriptor config = {.size = -1, .file = orch_json_text(chosen, "Config")};
    return image_configure(&unpacked->source, call, machine, &config, image);
}

/* A layout names an image in full, by its tag alone, or not at all. */
static bool resolve_layout(Unpacked *unpacked, OrchCall *call, const json_t *index, const Reference *reference,
                           const char *machine, Image *image)
{
    const json_t *entries = json_object_get(index, "manifests");
    json_auto_t *chosen = json_array();
    ORCH_AUTO_STRINGS OrchStrings names = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const json_t *notes = json_object_get(entry, "annotations");
        const char *name = json_string_value(json_object_get(notes, "io.containerd.image.name")
                                                 ?: json_object_get(notes, "org.opencontainers.image.ref.name"));
        if (name)
            orch_strings_add(&names, "%s", name);
        if (reference->has_digest ? orch_equal(orch_json_text(entry, "digest"), reference->version)
                                  : !name || orch_equal(name, reference->version) || names_image(name, reference))
            json_array_append(chosen, entry);
    }
    json_auto_t *narrowed = json_pack("{si sO}", "schemaVersion", 2, "manifests", chosen);
    return json_array_size(chosen) > 0 ? image_resolve(&unpacked->source, call, machine, narrowed, image)
                                       : fail_for_name(call, &names);
}

static bool unpack(OrchCall *call, const PullRequest *request, LayerTree *tree)
{
    int fd = open(request->archive, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_to(call, "open", "the archive");
    AUTO_STREAM Stream *stream = stream_of_file(fd, "the archive");
    const UnpackOptions options = {request->max_layer_bytes, .max_files = request->max_layer_files};
    OrchLocalCall local = orch_local_call(-1);
    return (layer_unpack(stream, &local.call, &(ImageLayer){.blob.size = -1}, &options, tree) &&
            layer_tree_finish(tree, &local.call, NULL, 0)) ||
           orch_fail(call, local.code, "the archive: %s", local.message);
}

bool archive_load(OrchCall *call, const PullRequest *request, const Reference *reference, const char *machine)
{
    ORCH_AUTO_FREE char *folder = orch_format("%s/archive", request->staging);
    Unpacked unpacked = {{open_part}, mkdir(folder, 0700) == 0 ? open(folder, O_RDONLY | O_CLOEXEC) : -1};
    if (unpacked.root < 0)
        return fail_to(call, "make", folder);
    __attribute__((cleanup(layer_tree_free))) LayerTree tree = layer_tree_new(unpacked.root);
    if (!unpack(call, request, &tree))
        return false;
    /* Newer versions of Docker write both. Only a layout can show that an image has the digest in its name. */
    bool is_saved = !reference->has_digest && faccessat(tree.root, "manifest.json", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    json_auto_t *listing = read_listing(&unpacked, call, is_saved ? "manifest.json" : "index.json");
    AUTO_IMAGE Image image = {0};
    return listing &&
           (is_saved ? resolve_saved : resolve_layout)(&unpacked, call, listing, reference, machine, &image) &&
           image_install(&unpacked.source, call, request, reference, &image);
}
