/* Schemas: the keys that a plugin's settings, or a task's `config`, may have.
 *
 * The host checks what the user wrote against the schema before a plugin sees it. It refuses unknown keys and wrong
 * types, converts scalars ("2" to 2), and fills in defaults, so the plugin reads the tree without checking it.
 *
 *     static const OrchField *const schema[] = {
 *         ORCH_FIELD("command", ORCH_FIELD_STRING, .required = true, .help = "The program to run."),
 *         ORCH_FIELD("retries", ORCH_FIELD_INT, .fallback = "3", .help = "How often to try."),
 *         NULL,
 *     };
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What the user may write, and the OrchType in which it arrives. */
typedef enum OrchFieldType {
    ORCH_FIELD_STRING,     /* ORCH_STRING */
    ORCH_FIELD_INT,        /* ORCH_INT */
    ORCH_FIELD_FLOAT,      /* ORCH_FLOAT */
    ORCH_FIELD_BOOL,       /* ORCH_BOOL */
    ORCH_FIELD_DURATION,   /* "1m30s": ORCH_INT, in nanoseconds */
    ORCH_FIELD_STRINGS,    /* ORCH_LIST of ORCH_STRING */
    ORCH_FIELD_STRING_MAP, /* A map, or blocks that are merged: ORCH_MAP of ORCH_STRING */
    ORCH_FIELD_BLOCK,      /* One block of `fields`: ORCH_MAP; present whenever one of them has a fallback */
    ORCH_FIELD_BLOCKS,     /* Any number of such blocks: ORCH_LIST of ORCH_MAP */
    ORCH_FIELD_ANY,        /* As it was written */
} OrchFieldType;

typedef struct OrchField OrchField;

/* Ends with NULL. A schema that is itself NULL allows no keys. */
typedef const OrchField *const *OrchSchema;

struct OrchField {
    size_t size;
    const char *name;
    OrchFieldType type;
    bool required;
    const char *fallback; /* The default of a scalar, as text. Without one, an omitted key is absent. */
    const char *help;     /* One sentence. */
    OrchSchema fields;    /* ORCH_FIELD_BLOCK and ORCH_FIELD_BLOCKS. */
};

/* For C, at file scope. Other languages declare each OrchField and take its address. */
#define ORCH_FIELD(key, kind, ...)                                                                                     \
    (&(const OrchField){.size = sizeof(OrchField), .name = (key), .type = (kind), __VA_ARGS__})
