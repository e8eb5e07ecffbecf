/* Unpacks a layer in one pass. One reader of libarchive's decompresses it and another reads the tar archive, so that
 * the bytes can be hashed before the first and between the two. */
#include "drivers/oci/puller/layer.h"

#include <inttypes.h>

#include "orch/util/text.h"
#include "orch/util/wait.h"

typedef struct {
    Stream *stream;
    OrchCall *call;
    const ImageLayer *layer;
    const UnpackOptions *options;
    struct archive *decompressor;
    Hasher packed, unpacked;
    int64_t packed_bytes, unpacked_bytes;
    bool is_empty;
    bool has_failed; /* the call has the reason, which outweighs what libarchive makes of it */
} Unpacker;

static la_ssize_t give_up(Unpacker *unpacker)
{
    unpacker->has_failed = true;
    return -1;
}

static la_ssize_t refuse_size(Unpacker *unpacker)
{
    orch_fail(unpacker->call, ORCH_INVALID, "it unpacks to more than %" PRId64 " MB, the oci plugin's max_layer_mb",
              unpacker->options->max_bytes >> 20);
    return give_up(unpacker);
}

static la_ssize_t read_packed(struct archive *reader, void *context, const void **bytes)
{
    (void)reader;
    Unpacker *unpacker = context;
    int64_t expected = unpacker->layer->blob.size;
    if (unpacker->has_failed || (unpacker->call->cancelled(unpacker->call) && !orch_sleep(unpacker->call, 0)))
        return give_up(unpacker);
    ssize_t size = unpacker->stream->read(unpacker->stream, unpacker->call, bytes);
    if (size <= 0)
        return size < 0 ? give_up(unpacker) : 0;
    unpacker->packed_bytes += size;
    if (expected >= 0 && unpacker->packed_bytes > expected) {
        orch_fail(unpacker->call, ORCH_FAILED,
                  "it does not match its digest: it is longer than the %" PRId64 " bytes that its manifest gives",
                  expected);
        return give_up(unpacker);
    }
    if (unpacker->packed_bytes > unpacker->options->max_bytes)
        return refuse_size(unpacker);
    if (unpacker->options->received)
        *unpacker->options->received += size;
    hasher_add(&unpacker->packed, *bytes, (size_t)size);
    return size;
}

static la_ssize_t read_unpacked(struct archive *reader, void *context, const void **bytes)
{
    Unpacker *unpacker = context;
    size_t size;
    la_int64_t offset;
    int result =
        unpacker->is_empty ? ARCHIVE_EOF : archive_read_data_block(unpacker->decompressor, bytes, &size, &offset);
    if (result == ARCHIVE_EOF) {
        unpacker->is_empty = true;
        return 0;
    }
    if (result != ARCHIVE_OK) {
        archive_set_error(reader, 0, "%s", archive_error_string(unpacker->decompressor) ?: "cannot decompress it");
        return -1;
    }
    unpacker->unpacked_bytes += (int64_t)size;
    if (unpacker->unpacked_bytes > unpacker->options->max_bytes)
        return refuse_size(unpacker);
    hasher_add(&unpacker->unpacked, *bytes, size);
    return (la_ssize_t)size;
}

static bool fail_to_read(OrchCall *call, struct archive *reader)
{
    return orch_fail(call, ORCH_INVALID, "it is not a whole tar archive: %s",
                     archive_error_string(reader) ?: "it is damaged");
}

static bool open_decompressor(Unpacker *unpacker, OrchCall *call)
{
    struct archive *reader = unpacker->decompressor;
    struct archive_entry *entry;
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_bzip2(reader);
    archive_read_support_format_empty(reader);
    archive_read_support_format_raw(reader);
    int result = archive_read_open(reader, unpacker, NULL, read_packed, NULL);
    result = result == ARCHIVE_OK ? archive_read_next_header(reader, &entry) : result;
    unpacker->is_empty = result == ARCHIVE_EOF;
    return result == ARCHIVE_OK || result == ARCHIVE_EOF || fail_to_read(call, reader);
}

static bool read_entries(Unpacker *unpacker, OrchCall *call, struct archive *tar, LayerTree *tree)
{
    archive_read_support_format_empty(tar);
    archive_read_support_format_tar(tar);
    if (archive_read_open(tar, unpacker, NULL, read_unpacked, NULL) != ARCHIVE_OK)
        return fail_to_read(call, tar);
    /* A sparse file is larger than its bytes in the archive. */
    int64_t room = unpacker->options->max_bytes, files = 0;
    struct archive_entry *entry;
    for (int result; (result = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF;) {
        /* The warning is about a name outside ASCII, whose bytes the C locale then leaves as they are. */
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail_to_read(call, tar);
        if (++files > unpacker->options->max_files) {
            orch_fail(unpacker->call, ORCH_INVALID,
                      "it has more than %" PRId64 " files, the oci plugin's max_layer_files",
                      unpacker->options->max_files);
            give_up(unpacker);
            return false;
        }
        if (archive_entry_size(entry) < 0 || (room -= archive_entry_size(entry)) < 0) {
            refuse_size(unpacker);
            return false;
        }
        if (!layer_tree_add(tree, call, tar, entry))
            return false;
    }
    /* The digest covers what follows the last entry too. */
    const void *bytes;
    for (la_ssize_t size; (size = read_unpacked(tar, unpacker, &bytes)) != 0;)
        if (size < 0)
            return fail_to_read(call, tar);
    return true;
}

bool layer_unpack(Stream *stream, OrchCall *call, const ImageLayer *layer, const UnpackOptions *options,
                  LayerTree *tree)
{
    Unpacker unpacker = {stream,
                         call,
                         layer,
                         options,
                         orch_allocated(archive_read_new()),
                         hasher_new(layer->blob.digest),
                         .unpacked = hasher_new(layer->diff_id.text)};
    OrchLocalCall contents = orch_local_call(-1);
    struct archive *tar = orch_allocated(archive_read_new());
    bool is_unpacked =
        open_decompressor(&unpacker, &contents.call) && read_entries(&unpacker, &contents.call, tar, tree);
    archive_read_free(tar);
    archive_read_free(unpacker.decompressor);

    /* Bytes that make no sense are most likely not the ones that were meant, and the digest tells. */
    bool needs_digest = is_unpacked || !contents.retry;
    for (const void *bytes; needs_digest && read_packed(NULL, &unpacker, &bytes) > 0;)
        continue;
    Digest packed = hasher_finish(&unpacker.packed), unpacked = hasher_finish(&unpacker.unpacked);
    if (unpacker.has_failed)
        return false;
    if (needs_digest && *layer->blob.digest && !digest_check(call, "it", packed.text, layer->blob.digest))
        return false;
    if (!is_unpacked) {
        call->fail(call, &(OrchError){sizeof(OrchError), contents.code, contents.retry, contents.message});
        return false;
    }
    return !*layer->diff_id.text || digest_check(call, "its content", unpacked.text, layer->diff_id.text);
}
