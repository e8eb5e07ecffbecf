/* Credentials for the registry of a container image, from the places where Docker keeps them. It needs jansson. */
#pragma once

#include "orch/host.h"
#include "orch/util/json.h"

ORCH_BEGIN_C

/* Either map may be NULL. */
typedef struct OrchRegistryAuth {
    const char *plugin_name; /* For errors. */
    /* The task's `auth` block: username, password, email and server_address. */
    const OrchValue *of_task;
    /* The plugin's `auth` settings: `config`, the path of a Docker config.json, and `helper`, the NAME of a program
     * docker-credential-NAME. */
    const OrchValue *of_operator;
} OrchRegistryAuth;

/* The host of an image's registry, with its port: "docker.io" for "redis:7". */
char *orch_registry_of(const char *image);
/* Tries the task's block, the file's `auths`, the file's helpers and the operator's helper, in that order. Gives a new
 * object with "username" and "password", or "identitytoken"; or NULL, and succeeds, if none of them has any. */
bool orch_registry_credentials(const OrchHost *host, OrchCall *call, const OrchRegistryAuth *auth, const char *image,
                               json_t **credentials);
/* As the value of Docker's header X-Registry-Auth. */
char *orch_registry_encode(const json_t *credentials);

ORCH_END_C
