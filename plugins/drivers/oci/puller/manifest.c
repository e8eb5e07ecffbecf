/* Reads the documents that describe an image. Each is checked against the digest by which it was asked for. */
#include "drivers/oci/puller/manifest.h"

#include "drivers/oci/puller/platform.h"
#include "orch/util/text.h"

enum {
    INDEX_DEPTH_MAX = 4,
    PLATFORMS_SHOWN = 12,
    /* An entry that names no platform, such as an index within the index, comes after all that do. */
    RANK_OF_UNSTATED = 100,
};

void image_free(Image *image)
{
    json_decref(image->configuration);
}

json_t *document_parse(OrchCall *call, const char *what, const char *text, size_t size)
{
    json_error_t error;
    json_t *document = json_loadb(text, size, 0, &error);
    if (!document)
        orch_fail(call, ORCH_INVALID, "%s is not valid JSON, at byte %d", what, error.position);
    return document;
}

static bool read_descriptor(OrchCall *call, const char *what, const json_t *json, Descriptor *descriptor)
{
    const char *digest = orch_json_text(json, "digest");
    const json_t *size = json_object_get(json, "size");
    if (!is_digest(digest))
        return orch_fail(call, ORCH_INVALID, "%s has \"%.150s\" for its digest, which must be of sha256 or sha512",
                         what, digest);
    if (!json_is_integer(size) || json_integer_value(size) < 0)
        return orch_fail(call, ORCH_INVALID, "%s %s has no valid size", what, digest);
    *descriptor = (Descriptor){.size = json_integer_value(size)};
    snprintf(descriptor->digest, sizeof descriptor->digest, "%s", digest);
    return true;
}

static json_t *fetch_document(Source *source, OrchCall *call, const Descriptor *descriptor, bool is_manifest,
                              Digest *digest)
{
    const char *what = is_manifest ? "its manifest" : "its configuration";
    size_t size;
    AUTO_STREAM Stream *stream = source->open(source, call, descriptor, is_manifest);
    ORCH_AUTO_FREE char *text = stream ? stream_read_all(stream, call, what, DOCUMENT_MAX_BYTES, &size) : NULL;
    if (!text)
        return NULL;
    *digest = digest_of(descriptor->digest, text, size);
    if (*descriptor->digest && !digest_check(call, what, digest->text, descriptor->digest))
        return NULL;
    return document_parse(call, what, text, size);
}

static bool fail_for_platform(OrchCall *call, const char *machine, const json_t *entries)
{
    ORCH_AUTO_STRINGS OrchStrings names = {0};
    for (size_t i = 0; i < json_array_size(entries) && names.count < PLATFORMS_SHOWN; i++) {
        ORCH_AUTO_FREE char *name = platform_name(json_object_get(json_array_get(entries, i), "platform"));
        if (!orch_equal(name, "unknown/unknown")) /* an attestation */
            orch_strings_add(&names, "%s", name);
    }
    ORCH_AUTO_FREE char *own = platform_of_machine(machine), *offered = orch_join(&names, ", ");
    return orch_fail(call, ORCH_NOT_FOUND, "it has no build for this node's platform, %s; it has %s", own,
                     names.count ? offered : "none at all");
}

/* The spec has a reader pass over entries of types that it does not know. */
static int rank_entry(const char *machine, const json_t *entry)
{
    const char *type = orch_json_text(entry, "mediaType");
    const json_t *platform = json_object_get(entry, "platform");
    if (*type && !orch_has_word(MANIFEST_TYPES, ", ", type))
        return -1;
    return json_is_object(platform) ? platform_rank(machine, platform) : RANK_OF_UNSTATED;
}

static bool choose_entry(OrchCall *call, const char *machine, const json_t *entries, Descriptor *chosen)
{
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        int rank = rank_entry(machine, json_array_get(entries, i));
        if (rank >= 0 && (!best || rank < rank_entry(machine, best)))
            best = json_array_get(entries, i);
    }
    return best ? read_descriptor(call, "the manifest", best, chosen) : fail_for_platform(call, machine, entries);
}

static bool check_platform(OrchCall *call, const char *machine, const json_t *configuration)
{
    const char *system = orch_json_text(configuration, "os");
    ORCH_AUTO_FREE char *name = platform_name(configuration), *own = platform_of_machine(machine);
    if (*system && !orch_equal(system, "linux"))
        return orch_fail(call, ORCH_INVALID, "it is built for %s, and this node is %s", name, own);
    /* As with Docker, it may run even so: the label may be wrong, or the node may have an emulator. */
    ORCH_AUTO_FREE char *warning = orch_format("The image is built for %s, and this node is %s", name, own);
    if (*system && platform_rank(machine, configuration) < 0)
        call->progress(call, warning);
    return true;
}

static bool is_list_of_strings(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static bool check_settings(OrchCall *call, const json_t *config)
{
    static const char *const lists[] = {"Entrypoint", "Cmd", "Env"}, *const texts[] = {"User", "WorkingDir",
                                                                                       "StopSignal"};
    for (size_t i = 0; i < ORCH_COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(config, lists[i]);
        if (list && !json_is_null(list) && !is_list_of_strings(list))
            return orch_fail(call, ORCH_INVALID, "its configuration's %s is not a list of strings", lists[i]);
    }
    for (size_t i = 0; i < ORCH_COUNT_OF(texts); i++) {
        const json_t *text = json_object_get(config, texts[i]);
        if (text && !json_is_null(text) && !json_is_string(text))
            return orch_fail(call, ORCH_INVALID, "its configuration's %s is not a string", texts[i]);
    }
    return true;
}

bool image_configure(Source *source, OrchCall *call, const char *machine, const Descriptor *config, Image *image)
{
    image->configuration = fetch_document(source, call, config, false, &image->id);
    if (!image->configuration || !check_platform(call, machine, image->configuration) ||
        !check_settings(call, json_object_get(image->configuration, "config")))
        return false;
    const json_t *diff_ids = orch_json_at(image->configuration, "rootfs.diff_ids");
    if (!orch_equal(orch_json_text(image->configuration, "rootfs.type"), "layers"))
        return orch_fail(call, ORCH_INVALID, "its configuration has no rootfs of the type \"layers\"");
    if (json_array_size(diff_ids) != image->layer_count)
        return orch_fail(call, ORCH_INVALID, "its manifest has %zu layers, but its configuration has %zu",
                         image->layer_count, json_array_size(diff_ids));
    for (size_t i = 0; i < image->layer_count; i++) {
        const char *diff_id = json_string_value(json_array_get(diff_ids, i));
        if (!is_digest(diff_id))
            return orch_fail(call, ORCH_INVALID, "its configuration has no valid digest for layer %zu", i + 1);
        snprintf(image->layers[i].diff_id.text, sizeof(Digest), "%s", diff_id);
    }
    return true;
}

static bool read_manifest(Source *source, OrchCall *call, const char *machine, const json_t *manifest, Image *image)
{
    const char *type = orch_json_text(manifest, "config.mediaType");
    const json_t *layers = json_object_get(manifest, "layers");
    Descriptor config;
    if (!read_descriptor(call, "the configuration", json_object_get(manifest, "config"), &config))
        return false;
    if (*type && !orch_has_word("application/vnd.oci.image.config.v1+json application/octet-stream "
                                "application/vnd.docker.container.image.v1+json",
                                " ", type))
        return orch_fail(call, ORCH_INVALID, "it is not a container image: its configuration is of the type %.100s",
                         type);
    if (json_array_size(layers) > LAYERS_MAX)
        return orch_fail(call, ORCH_INVALID, "it has %zu layers, and the limit is %d", json_array_size(layers),
                         LAYERS_MAX);
    for (; image->layer_count < json_array_size(layers); image->layer_count++) {
        const json_t *layer = json_array_get(layers, image->layer_count);
        if (strstr(orch_json_text(layer, "mediaType"), "+encrypted"))
            return orch_fail(call, ORCH_INVALID, "its layers are encrypted, which the oci driver cannot read");
        if (!read_descriptor(call, "the layer", layer, &image->layers[image->layer_count].blob))
            return false;
    }
    return image_configure(source, call, machine, &config, image);
}

bool image_resolve(Source *source, OrchCall *call, const char *machine, const json_t *document, Image *image)
{
    json_auto_t *fetched = NULL;
    for (int depth = 0; depth <= INDEX_DEPTH_MAX; depth++) {
        json_int_t version = json_integer_value(json_object_get(document, "schemaVersion"));
        const json_t *entries = json_object_get(document, "manifests");
        if (version != 2)
            return orch_fail(call, ORCH_INVALID,
                             "its manifest has schemaVersion %lld, not 2; push the image again with a current tool",
                             (long long)version);
        /* Two readers could take such a document for different images. */
        if (entries && (json_object_get(document, "layers") || json_object_get(document, "config")))
            return orch_fail(call, ORCH_INVALID, "its manifest is both an index and an image's");
        if (!entries)
            return read_manifest(source, call, machine, document, image);
        Descriptor chosen;
        Digest digest;
        if (!choose_entry(call, machine, entries, &chosen))
            return false;
        json_decref(fetched);
        if (!(document = fetched = fetch_document(source, call, &chosen, true, &digest)))
            return false;
    }
    return orch_fail(call, ORCH_INVALID, "its indexes are nested more than %d deep", INDEX_DEPTH_MAX);
}
