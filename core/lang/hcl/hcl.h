/* One reading of HCL: its source files, its memory, its limits and the problems it found.
 *
 * Everything that this folder's functions return lives until hcl_free. One that fails reports the cause
 * here and returns NULL or false, and the caller carries on where it can, so that all problems show at once.
 * A reading belongs to one thread at a time. */
#pragma once

#include "base/data/error.h"
#include "base/data/vec.h"

enum {
    HCL_MAX_FILE_BYTES = 8 << 20,
    HCL_MAX_NESTING = 100,           /* of blocks, brackets and templates, and of values */
    HCL_MAX_EVALUATION_DEPTH = 1000, /* operators in a chain, and locals that wait for each other */
    HCL_MAX_STEPS = 20000000,
    HCL_MAX_VALUE_BYTES = 16 << 20, /* one value, with all that it holds written out */
    HCL_MAX_MEMORY_BYTES = 256 << 20,
    HCL_MAX_PROBLEMS = 200,
};

/* A run of source text. Each file of a reading has its own range of offsets, and 0 is nowhere. */
typedef struct {
    uint32_t start, end;
} HclSpan;

typedef struct {
    const char *name;
    const char *text; /* UTF-8 with plain newlines, and a NUL byte only at its end */
    uint32_t base, size;
} HclSource;

typedef struct {
    bool is_warning;
    HclSpan span;
    const char *message;
} HclProblem;

typedef struct HclChunk HclChunk;

typedef struct {
    /* Where file() looks for what the current folder lacks. NULL puts files and the environment out of reach. */
    const char *folder;

    VEC(const HclSource *) sources;
    VEC(HclProblem) problems;
    size_t error_count; /* repeated ones included, so that a caller can tell whether a step went well */
    bool stopped;       /* a limit was passed, and nothing more is evaluated */

    /* The rest is private to this folder. */
    HclChunk *chunks;
    char *room;
    size_t room_size, memory_bytes, steps;
    int depth, muted;
    bool constants_only;
    HclSpan at;
} Hcl;

Hcl *hcl_new(void);
void hcl_free(Hcl *hcl);

static inline void hcl_free_pointee(Hcl **variable)
{
    hcl_free(*variable);
}
#define AUTO_HCL CLEANUP(hcl_free_pointee)

/* Takes a file as people save it: with a byte order mark, in UTF-16, with Windows line ends. */
const HclSource *hcl_add_source(Hcl *hcl, const char *name, const char *bytes, size_t size);
/* The same, reading the file. */
const HclSource *hcl_add_file(Hcl *hcl, const char *path);

/* These return NULL, so that a function can fail in one statement. */
void *hcl_error(Hcl *hcl, HclSpan span, const char *format, ...) PRINTF_LIKE(3, 4);
void *hcl_warning(Hcl *hcl, HclSpan span, const char *format, ...) PRINTF_LIKE(3, 4);
/* Reports a passed limit and stops the reading. */
void *hcl_stop(Hcl *hcl, HclSpan span, const char *format, ...) PRINTF_LIKE(3, 4);
/* `; did you mean "WORD"?`, or "" for NULL. */
const char *hcl_hint(Hcl *hcl, const char *word);

/* FILE:LINE:COLUMN, or "" for nowhere. */
const char *hcl_place(Hcl *hcl, HclSpan span);
/* Appends the errors, or the warnings, in the order of the source: place, message and the marked line. */
void hcl_list_problems(Hcl *hcl, bool warnings, Strings *out);
/* All errors as one, or NULL if there are none. */
MUST_USE Error *hcl_failure(Hcl *hcl);

/* Zeroed memory. */
void *hcl_alloc(Hcl *hcl, size_t count, size_t size) __attribute__((returns_nonnull));
/* A copy with a NUL byte after it. */
void *hcl_copy(Hcl *hcl, const void *data, size_t size) __attribute__((returns_nonnull));
char *hcl_printf(Hcl *hcl, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));
#define HCL_NEW(hcl, type) ((type *)hcl_alloc(hcl, 1, sizeof(type)))
#define HCL_COPY_VEC(hcl, vec) hcl_copy(hcl, (vec)->items, (vec)->count *vec_item_size(vec))

/* These count work and memory against the limits, and return whether the reading may go on. */
bool hcl_spend(Hcl *hcl, size_t steps);
bool hcl_spend_memory(Hcl *hcl, size_t bytes);
bool hcl_value_may_grow_to(Hcl *hcl, uint64_t bytes);

static inline HclSpan hcl_span_join(HclSpan first, HclSpan last)
{
    return (HclSpan){first.start, last.end};
}
