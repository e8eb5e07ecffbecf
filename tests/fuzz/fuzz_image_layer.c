/* A layer is refused with a reason, or unpacks, and either way changes nothing outside its own folder. It is unpacked
 * twice, the second time over the first. Root does so in a chroot, so that a fault cannot reach this machine's files.
 */
#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "drivers/oci/files.h"
#include "drivers/oci/puller/layer.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"
#include "target.h"

enum {
    BLOCK_BYTES = 512,
    CHECKSUM_AT = 148,
    CHECKSUM_BYTES = 8,
    MAGIC_AT = 257,
};

/* Otherwise hardly any change to a header would get past its checksum. */
static uint8_t *with_checksums(const uint8_t *data, size_t size)
{
    uint8_t *copy = memcpy(orch_allocated(malloc(size + 1)), size ? data : (const uint8_t *)"", size);
    for (uint8_t *block = copy; (size_t)(block - copy) + BLOCK_BYTES <= size; block += BLOCK_BYTES) {
        if (memcmp(block + MAGIC_AT, "ustar", strlen("ustar")) != 0)
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
        for (size_t i = 0; i < BLOCK_BYTES; i++)
            sum += block[i];
        snprintf((char *)block + CHECKSUM_AT, CHECKSUM_BYTES - 1, "%06o", sum & 0777777);
    }
    return copy;
}

static void unpack(const uint8_t *data, size_t size, LayerTree *tree, const int *below, size_t count)
{
    int fd = memfd_create("layer", MFD_CLOEXEC);
    assert(pwrite(fd, data, size, 0) == (ssize_t)size);
    AUTO_STREAM Stream *stream = stream_of_file(fd, "the layer");
    OrchLocalCall local = orch_local_call(-1);
    const UnpackOptions options = {.max_bytes = 1 << 20, .max_files = 64};
    if (!layer_unpack(stream, &local.call, &(ImageLayer){.blob.size = -1}, &options, tree) ||
        !layer_tree_finish(tree, &local.call, below, count))
        assert(*local.message);
}

static LayerTree make_tree(const char *name)
{
    assert(mkdir(name, 0755) == 0);
    return layer_tree_new(open(name, O_RDONLY | O_CLOEXEC));
}

static void unpack_beside_a_file(const uint8_t *data, size_t size)
{
    struct stat before, after;
    assert(mknod("file", S_IFREG | 0640, 0) == 0 && lstat("file", &before) == 0);
    LayerTree lower = make_tree("lower"), upper = make_tree("upper");
    unpack(data, size, &lower, NULL, 0);
    unpack(data, size, &upper, &lower.root, 1);
    layer_tree_free(&lower);
    layer_tree_free(&upper);
    assert(lstat("file", &after) == 0 && after.st_ino == before.st_ino && after.st_mode == before.st_mode);
    assert(after.st_uid == before.st_uid && after.st_nlink == 1 && after.st_size == 0);
    assert(unlink("file") == 0 && remove_tree(AT_FDCWD, "lower") && remove_tree(AT_FDCWD, "upper"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ORCH_AUTO_FREE char *scratch = orch_format("%s/orch-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    /* Under qemu-user, "/" would open the folder of the guest's libraries. */
    ORCH_AUTO_CLOSE int root = open("/proc/self/root", O_PATH | O_CLOEXEC), here = open(".", O_PATH | O_CLOEXEC);
    assert(mkdtemp(scratch) && chdir(scratch) == 0);
    bool is_confined = chroot(".") == 0;
    ORCH_AUTO_FREE uint8_t *mended = with_checksums(data, size);
    unpack_beside_a_file(mended, size);
    assert(!is_confined || (fchdir(root) == 0 && chroot(".") == 0));
    assert(fchdir(here) == 0 && rmdir(scratch) == 0);
    return 0;
}
