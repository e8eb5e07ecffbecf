/* Looks up a task's user, and checks it against what the operator denies. */
#include "orch/util/users.h"

#include <grp.h>
#include <pwd.h>

#include "orch/util/text.h"

enum {
    ENTRY_BYTES = 16384,
};

static bool is_id(const char *text, uint32_t *id)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *id = (uint32_t)number;
    return end != text && !*end && number < UINT32_MAX;
}

static bool find_group(OrchCall *call, const char *name, uint32_t *gid)
{
    char scratch[ENTRY_BYTES];
    struct group entry, *found = NULL;
    if (is_id(name, gid))
        return true;
    if (getgrnam_r(name, &entry, scratch, sizeof scratch, &found) != 0 || !found)
        return orch_fail(call, ORCH_NOT_FOUND, "this node has no group \"%s\"", name);
    *gid = found->gr_gid;
    return true;
}

bool orch_user_find(OrchCall *call, const char *wanted, OrchUser *user)
{
    snprintf(user->name, sizeof user->name, "%.*s", (int)strcspn(wanted, ":"), wanted);
    char scratch[ENTRY_BYTES];
    struct passwd entry, *found = NULL;
    if (is_id(user->name, &user->uid))
        getpwuid_r(user->uid, &entry, scratch, sizeof scratch, &found);
    else if (getpwnam_r(user->name, &entry, scratch, sizeof scratch, &found) != 0 || !found)
        return orch_fail(call, ORCH_NOT_FOUND, "this node has no user \"%s\"", user->name);
    user->gid = user->uid;
    if (found) {
        snprintf(user->name, sizeof user->name, "%s", found->pw_name);
        user->uid = found->pw_uid;
        user->gid = found->pw_gid;
    }
    const char *colon = strchr(wanted, ':');
    if (colon && !find_group(call, colon + 1, &user->gid))
        return false;
    user->group_count = ORCH_GROUPS_MAX;
    return getgrouplist(user->name, user->gid, user->groups, &user->group_count) >= 0 ||
           orch_fail(call, ORCH_INVALID, "the user \"%s\" is in more than %d groups", user->name, ORCH_GROUPS_MAX);
}

/* Fails if the setting has the id, or is malformed. */
static bool id_is_allowed(OrchCall *call, const OrchValue *settings, const char *key, int64_t id)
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

bool orch_denied_ids_validate(OrchCall *call, const OrchValue *settings)
{
    return id_is_allowed(call, settings, "denied_host_uids", -1) &&
           id_is_allowed(call, settings, "denied_host_gids", -1);
}

bool orch_user_check_ids(OrchCall *call, const OrchValue *settings, const OrchUser *user)
{
    bool allowed = id_is_allowed(call, settings, "denied_host_uids", user->uid);
    for (int i = 0; allowed && i < user->group_count; i++)
        allowed = id_is_allowed(call, settings, "denied_host_gids", user->groups[i]);
    return allowed;
}

bool orch_user_check_denylist(const OrchHost *host, OrchCall *call, const OrchUser *user)
{
    const OrchValue *options = orch_get(host->node_settings, "options");
    const char *denylist = orch_get_string(options, "user.denylist") ?: orch_get_string(options, "user.blacklist") ?: "root";
    if (orch_has_word(denylist, ", ", user->name) || (user->uid == 0 && orch_has_word(denylist, ", ", "root")))
        return orch_fail(call, ORCH_DENIED, "the client's option user.denylist keeps tasks from running as \"%s\"",
                         user->name);
    return true;
}
