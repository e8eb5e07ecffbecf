/* Stand-ins for slow and faulty parts of libraft. The linker puts those named __wrap_ in place. */
#include <endian.h>
#include <linux/aio_abi.h>
#include <string.h>

#include "base/loop/deferred_free.h"
#include "base/os/thread.h"
#include "server/raft/internal.h"

int __real_UvOsIoDestroy(aio_context_t context);
int __wrap_UvOsIoDestroy(aio_context_t context);
unsigned __wrap_byteCrc32(const void *data, size_t size, unsigned start);
typedef int LoadSegments(void *io, raft_index start, void *segments, size_t count, struct raft_entry **entries,
                         size_t *entry_count);
LoadSegments __real_uvSegmentLoadAll, __wrap_uvSegmentLoadAll;
typedef int ProbeDisk(const char *folder, size_t *direct, bool *never_blocks, char *message);
ProbeDisk __real_UvFsProbeCapabilities, __wrap_UvFsProbeCapabilities;

/* It would submit writes on the loop, asking the kernel not to wait. But if one is done before the call returns, the
 * kernel flushes the disk within the call. */
int __wrap_UvFsProbeCapabilities(const char *folder, size_t *direct, bool *never_blocks, char *message)
{
    int status = __real_UvFsProbeCapabilities(folder, direct, never_blocks, message);
    *never_blocks = false;
    if (!status || !reserve_is_needed(folder, 0))
        return status;
    /* There is no room for its trial file, and plain writes work everywhere. */
    *direct = 0;
    *message = '\0';
    return 0;
}

/* When it fails, it frees what it had loaded, and so does its caller. */
int __wrap_uvSegmentLoadAll(void *io, raft_index start, void *segments, size_t count, struct raft_entry **entries,
                            size_t *entry_count)
{
    int status = __real_uvSegmentLoadAll(io, start, segments, count, entries, entry_count);
    if (status) {
        *entries = NULL;
        *entry_count = 0;
    }
    return status;
}

static void *destroy_context(void *context)
{
    __real_UvOsIoDestroy((aio_context_t)context);
    return NULL;
}

/* The kernel takes 25 ms or more over this. libraft asks for it on the loop, at the start and after each segment, when
 * all of the context's writes have ended. */
int __wrap_UvOsIoDestroy(aio_context_t context)
{
    return thread_run_detached(destroy_context, (void *)context) ? 0 : __real_UvOsIoDestroy(context);
}

static void free_block(void *data, void *block)
{
    (void)data;
    block_free_later(block);
}

/* It frees a snapshot on the loop, once that is sent or restored. */
__attribute__((constructor)) static void replace_free(void)
{
    static struct raft_heap heap;
    heap = *raft_heap_get();
    heap.free = free_block;
    raft_heap_set(&heap);
}

/* Its own goes a byte at a time, over all that is written and loaded. */
unsigned __wrap_byteCrc32(const void *data, size_t size, unsigned start)
{
    return log_checksum(data, size, start);
}

/* Row N has the sum of each byte followed by N zeros. */
static uint32_t sums[8][256];

static void make_sums(void)
{
    for (size_t byte = 1; byte < 256; byte++) {
        uint32_t half = sums[0][byte / 2];
        sums[0][byte] = (half << 1) ^ ((half >> 31) != (byte & 1) ? 0x04c11db7 : 0);
    }
    for (size_t row = 1; row < COUNT_OF(sums); row++)
        for (size_t byte = 0; byte < 256; byte++)
            sums[row][byte] = (sums[row - 1][byte] << 8) ^ sums[0][sums[row - 1][byte] >> 24];
}

uint32_t log_checksum(const void *data, size_t size, uint32_t sum)
{
    static pthread_once_t made = PTHREAD_ONCE_INIT;
    pthread_once(&made, make_sums);
    const uint8_t *at = data;
    for (uint64_t word; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = be64toh(word) ^ (uint64_t)sum << 32;
        sum = 0;
#pragma GCC unroll 8
        for (size_t row = 0; row < COUNT_OF(sums); row++)
            sum ^= sums[row][word >> 8 * row & 0xff];
    }
    for (; size; size--)
        sum = (sum << 8) ^ sums[0][(sum >> 24) ^ *at++];
    return sum;
}
