/* The SDK's library, liborch-util.a, has what the bundled drivers and fingerprinters share. Read this header first.
 *
 * It is linked into a plugin, and only as much of it as the plugin calls. So it is no part of the ABI: a built plugin
 * keeps the copy that it has, and its structs carry no size. Make them with initializers, which zero the rest.
 *
 * These hold for every header in this folder:
 * - A function that takes an OrchCall has failed the call when it returns false or NULL.
 * - A `char *` that a function returns is the caller's to free.
 * - Any thread may call any function. Those that take an OrchCall may block.
 * - Running out of memory ends the process, as it does in the agent. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#ifdef __cplusplus
#define ORCH_BEGIN_C extern "C" {
#define ORCH_END_C }
#else
#define ORCH_BEGIN_C
#define ORCH_END_C
#endif

/* PATH_MAX, which strict C lacks. */
#define ORCH_PATH_MAX 4096
#define ORCH_COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Before a declaration, these free the pointer, or close the descriptor unless it is negative, as its scope ends. */
#define ORCH_AUTO_FREE __attribute__((cleanup(orch_free_pointee)))
#define ORCH_AUTO_CLOSE __attribute__((cleanup(orch_close_pointee)))

static inline void orch_free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

static inline void orch_close_pointee(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* Goes around malloc and its like: ends the process if the block is NULL. */
static inline void *orch_allocated(void *block)
{
    if (!block)
        abort();
    return block;
}
