/* A plugin is a shared object that exports one constant descriptor, named orch_plugin:
 *
 *     const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = "mine", .version = "1.0.0", .interface = find};
 *
 * Rules for every header of the SDK:
 * - A struct starts with its size, which whoever makes it sets to sizeof. Structs only grow, a zeroed new field means
 *   the old behaviour, and they travel by pointer.
 * - Arguments are borrowed for the call. The receiver copies what it keeps, and whoever allocates frees.
 * - An array of pointers ends with NULL.
 * - A plugin shares its process: it opens descriptors with O_CLOEXEC, and leaves signal handlers, the environment, the
 *   working directory and other people's children alone.
 * - State belongs in the instance, not in globals: after a reload, the old instance and the new overlap. */
#pragma once

#include "orch/host.h"
#include "orch/schema.h"

#define ORCH_ABI_MAJOR 1 /* Must equal the host's. */
#define ORCH_ABI_MINOR 1

/* The names of the resources that every task asks for. */
#define ORCH_CPU_MHZ "cpu"
#define ORCH_MEMORY_MB "memory"
#define ORCH_DISK_MB "disk"

/* Whether a bundled plugin runs when the configuration does not say. Any other runs once it is named there. */
typedef enum OrchActivation {
    ORCH_ON_BY_DEFAULT,
    ORCH_ON_IN_DEV, /* Only under `orch agent -dev`. */
    ORCH_OFF_BY_DEFAULT,
} OrchActivation;

typedef struct OrchPlugin {
    size_t size;
    uint16_t abi_major;
    uint16_t abi_minor;
    const char *name; /* As in the configuration and in the file's name, NAME.so or libNAME.so. */
    const char *version;
    const char *summary; /* One sentence. */
    OrchActivation activation;
    OrchSchema settings;

    /* Makes the instance that every other function receives as `self`. `settings` has passed the schema, and lasts
     * until destroy returns. It only checks and allocates: whether an engine is there is for probe to say.
     * Optional: without it, `self` is the OrchHost. Thread: the one that loads plugins. */
    bool (*create)(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self);
    /* Ends the plugin's threads and frees the instance. Its runs carry on. Optional.
     * Thread: the one that loads plugins, after every other call has returned. */
    void (*destroy)(void *self);
    /* The constant table of the interface with this id, such as ORCH_DRIVER, or NULL. Thread: any. */
    const void *(*interface)(const char *id);
} OrchPlugin;

#define ORCH_PLUGIN_HEAD .size = sizeof(OrchPlugin), .abi_major = ORCH_ABI_MAJOR, .abi_minor = ORCH_ABI_MINOR

#ifdef __cplusplus
extern "C" {
#endif
extern __attribute__((visibility("default"))) const OrchPlugin orch_plugin;
#ifdef __cplusplus
}
#endif
