/* The memory of a reading, which is freed all at once, and its limits. */
#include "lang/hcl/hcl.h"

#include <mpfr.h>
#include <stdalign.h>

enum {
    CHUNK_BYTES = 32 << 10,
    ALIGNMENT = 8
};

struct HclChunk {
    HclChunk *next;
    alignas(ALIGNMENT) char bytes[];
};

Hcl *hcl_new(void)
{
    return NEW(Hcl);
}

void hcl_free(Hcl *hcl)
{
    if (!hcl)
        return;
    for (HclChunk *chunk = hcl->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    vec_free(&hcl->sources);
    vec_free(&hcl->problems);
    free(hcl);
    /* Else a thread that ends would lose what the library keeps for it. */
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
}

static char *add_chunk(Hcl *hcl, size_t size)
{
    hcl_spend_memory(hcl, size);
    HclChunk *chunk = xcalloc(1, sizeof *chunk + size);
    chunk->next = hcl->chunks;
    hcl->chunks = chunk;
    return chunk->bytes;
}

void *hcl_alloc(Hcl *hcl, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        out_of_memory();
    bytes = (MAX(bytes, 1) + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (bytes > CHUNK_BYTES / 8)
        return add_chunk(hcl, bytes);
    if (bytes > hcl->room_size) {
        hcl->room = add_chunk(hcl, CHUNK_BYTES);
        hcl->room_size = CHUNK_BYTES;
    }
    char *memory = hcl->room;
    hcl->room += bytes;
    hcl->room_size -= bytes;
    return memory;
}

void *hcl_copy(Hcl *hcl, const void *data, size_t size)
{
    void *copy = hcl_alloc(hcl, size + 1, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *hcl_printf(Hcl *hcl, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return hcl_copy(hcl, text, strlen(text));
}

bool hcl_spend(Hcl *hcl, size_t steps)
{
    if (steps > HCL_MAX_STEPS - hcl->steps)
        hcl_stop(hcl, hcl->at, "evaluation takes more than the limit of %d steps", HCL_MAX_STEPS);
    else
        hcl->steps += steps;
    return !hcl->stopped;
}

bool hcl_spend_memory(Hcl *hcl, size_t bytes)
{
    if (bytes > HCL_MAX_MEMORY_BYTES - hcl->memory_bytes)
        hcl_stop(hcl, hcl->at, "reading this takes more than the limit of %d MiB of memory",
                 HCL_MAX_MEMORY_BYTES >> 20);
    else
        hcl->memory_bytes += bytes;
    return !hcl->stopped;
}

bool hcl_value_may_grow_to(Hcl *hcl, uint64_t bytes)
{
    if (bytes > HCL_MAX_VALUE_BYTES)
        hcl_stop(hcl, hcl->at, "this value expands to more than the limit of %d MiB", HCL_MAX_VALUE_BYTES >> 20);
    return !hcl->stopped;
}
