/* The user that a task runs as, and the operator's ways to deny some. */
#pragma once

#include "orch/plugin.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

#define ORCH_GROUPS_MAX 256

typedef struct OrchUser {
    char name[256]; /* The number, for one that has no name. */
    uint32_t uid;
    uint32_t gid;
    uint32_t groups[ORCH_GROUPS_MAX]; /* All of them, `gid` included. */
    int group_count;
} OrchUser;

/* `wanted` is USER or USER:GROUP, each a name or a number. A number needs no entry in the system's tables. */
bool orch_user_find(OrchCall *call, const char *wanted, OrchUser *user);
/* Fails if the client's option user.denylist has the user. By default, it has root. */
bool orch_user_check_denylist(const OrchHost *host, OrchCall *call, const OrchUser *user);

/* Two rows for the schema of a plugin's settings. */
#define ORCH_DENIED_ID_FIELDS                                                                                          \
    ORCH_FIELD("denied_host_uids", ORCH_FIELD_STRING, .help = "Users that no task may run as, such as \"0,10-15\"."),  \
        ORCH_FIELD("denied_host_gids", ORCH_FIELD_STRING, .help = "The same for groups.")

/* For the plugin's create: fails if either setting is malformed. */
bool orch_denied_ids_validate(OrchCall *call, const OrchValue *settings);
/* Fails if they have the user, or any of its groups. */
bool orch_user_check_ids(OrchCall *call, const OrchValue *settings, const OrchUser *user);

ORCH_END_C
