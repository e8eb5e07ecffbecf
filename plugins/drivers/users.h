/* What the drivers that run processes share: looking up a task's user, and the settings that deny some. */
#pragma once

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

#include "orch/plugin.h"

#define DENIED_ID_FIELDS                                                                                               \
    ORCH_FIELD("denied_host_uids", ORCH_FIELD_STRING, .help = "Users that no task may run as, such as \"0,10-15\"."),  \
        ORCH_FIELD("denied_host_gids", ORCH_FIELD_STRING, .help = "The same for groups.")

enum {
    USER_ENTRY_BYTES = 16384,
    USER_MOST_GROUPS = 256,
};

typedef struct {
    struct passwd entry;
    gid_t groups[USER_MOST_GROUPS];
    int group_count;
    char name[256], scratch[USER_ENTRY_BYTES];
} User;

static inline bool is_id(const char *text, uint32_t *id)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *id = (uint32_t)number;
    return end != text && !*end && number < UINT32_MAX;
}

/* `wanted` is USER or USER:GROUP, each a name or a number. A number needs no entry in the system's tables. */
static inline bool user_find(OrchCall *call, const char *wanted, User *user)
{
    snprintf(user->name, sizeof user->name, "%.*s", (int)strcspn(wanted, ":"), wanted);
    struct passwd *found = NULL;
    uint32_t id;
    if (is_id(user->name, &id))
        getpwuid_r(id, &user->entry, user->scratch, sizeof user->scratch, &found);
    else if (getpwnam_r(user->name, &user->entry, user->scratch, sizeof user->scratch, &found) != 0 || !found)
        return orch_fail(call, ORCH_NOT_FOUND, "this node has no user \"%s\"", user->name);
    if (!found)
        user->entry = (struct passwd){.pw_name = user->name, .pw_uid = id, .pw_gid = id};

    const char *group_name = strchr(wanted, ':');
    if (group_name && !is_id(group_name + 1, &user->entry.pw_gid)) {
        char scratch[USER_ENTRY_BYTES];
        struct group entry, *group = NULL;
        if (getgrnam_r(group_name + 1, &entry, scratch, sizeof scratch, &group) != 0 || !group)
            return orch_fail(call, ORCH_NOT_FOUND, "this node has no group \"%s\"", group_name + 1);
        user->entry.pw_gid = group->gr_gid;
    }
    user->group_count = USER_MOST_GROUPS;
    return getgrouplist(user->entry.pw_name, user->entry.pw_gid, user->groups, &user->group_count) >= 0 ||
           orch_fail(call, ORCH_INVALID, "the user \"%s\" is in more than %d groups", user->name, USER_MOST_GROUPS);
}

/* Fails if the setting has the id, or is malformed. */
static inline bool id_is_allowed(OrchCall *call, const OrchValue *settings, const char *key, int64_t id)
{
    const char *text = orch_get_string(settings, key);
    for (const char *at = text; at && *at;) {
        char *end;
        long long first = strtoll(at, &end, 10), last = first;
        if (end != at && *end == '-')
            last = strtoll(at = end + 1, &end, 10);
        if (end == at || first < 0 || last < first || (*end && *end != ','))
            return orch_fail(call, ORCH_INVALID, "%s must be numbers and ranges such as \"0,10-15\", not \"%s\"", key,
                             text);
        if (id >= first && id <= last)
            return orch_fail(call, ORCH_DENIED, "the plugin's %s keeps tasks from running as %lld", key, (long long)id);
        at = end + (*end == ',');
    }
    return true;
}

static inline bool denied_ids_are_sound(OrchCall *call, const OrchValue *settings)
{
    return id_is_allowed(call, settings, "denied_host_uids", -1) &&
           id_is_allowed(call, settings, "denied_host_gids", -1);
}

static inline bool user_is_allowed(OrchCall *call, const OrchValue *settings, const User *user)
{
    bool allowed = id_is_allowed(call, settings, "denied_host_uids", user->entry.pw_uid);
    for (int i = 0; allowed && i < user->group_count; i++)
        allowed = id_is_allowed(call, settings, "denied_host_gids", user->groups[i]);
    return allowed;
}
