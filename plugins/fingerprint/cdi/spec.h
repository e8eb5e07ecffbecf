/* The files of the Container Device Interface. Each names a kind of device, lists the devices, and says for each, and
 * for all in common, how a container must be edited to use it. */
#pragma once

#include "orch/fingerprint.h"
#include "orch/util/json.h"

/* Returns a list of the file's devices, or NULL if the call has failed. A device is a map of:
 *
 *     kind, name, file     texts
 *     edits, common        its containerEdits, and the file's: maps, or absent
 *     annotations          its own over the file's */
json_t *spec_parse(OrchCall *call, const char *file, const char *text, size_t size);
/* The devices of all the files in these folders. A later folder's replace those of an earlier one that have the same
 * kind and name. A file that is wrong is left out, with a warning if there is `facts`. */
json_t *specs_read(const OrchValue *folders, OrchFacts *facts);

/* A member of a device node or a mount: its path on the host, and in the container. */
const char *edit_host_path(const json_t *edit);
const char *edit_task_path(const json_t *edit);
/* A number that is not negative, in either syntax, or -1. */
json_int_t edit_number(const json_t *edit, const char *key);

#define JSON_EACH(item, list)                                                                                          \
    for (size_t item##_at = 0, item##_once = 1; item##_once; item##_once = 0)                                          \
        for (json_t * item; (item = json_array_get(list, item##_at)); item##_at++)
