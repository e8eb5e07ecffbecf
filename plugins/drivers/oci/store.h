/* The driver's data folder. It holds no mount, so a reboot leaves only files.
 *
 *     images/HASH      the record of an image, by its name; its change time is that of its last use
 *     layers/NAME/     an unpacked layer
 *     runs/RUN/        what a container writes; and IMAGE_RECORD, a hard link of its image's, which keeps its layers
 *     volumes/NAME/    a named volume, which stays until the operator removes it
 *     staging/NAME/    what is not stored yet, or no longer is */
#pragma once

#include "drivers/oci/request.h"
#include "orch/host.h"
#include "orch/util/text.h"

#define IMAGES "images"
#define LAYERS "layers"
#define RUNS "runs"
#define VOLUMES "volumes"
#define STAGING "staging"

/* The path of NAME in one of those folders, or with "" of the folder. */
char *store_path(const OrchHost *host, const char *folder, const char *name);
char *store_image_path(const OrchHost *host, const char *name);
/* The path of a file of a run's. */
char *store_run_path(const OrchHost *host, const char *run_id, const char *file);
OrchStrings store_list(const OrchHost *host, const char *folder);
/* Writes the names in one of the folders to the disk. */
bool store_sync(const OrchHost *host, const char *folder);
/* Makes the folders, if need be. */
bool store_create(const OrchHost *host, OrchCall *call);

/* Whoever counts on a layer that no run has yet holds the store's lock with LOCK_SH, and the collector takes it with
 * LOCK_EX. It is a file's, since two instances overlap after a reload. Returns a descriptor to close, or -1. */
int store_lock(const OrchHost *host, int operation);
