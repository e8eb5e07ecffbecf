/* Looks up the system's users. */
#include <grp.h>
#include <pwd.h>

#include "base/data/units.h"
#include "base/os/account.h"

enum {
    ENTRY_BYTES = 256 * 1024, /* a group's entry lists all its members */
    GROUPS_GUESS = 32,
};

static bool is_id(const char *text, uint32_t *id)
{
    int64_t number = 0;
    AUTO_ERROR Error *error = int_parse(text, &number);
    *id = (uint32_t)number;
    return !error && number >= 0 && number < UINT32_MAX;
}

static Error *find_user(const char *name, char *scratch, Account *account)
{
    struct passwd entry, *found = NULL;
    uint32_t id;
    bool numeric = is_id(name, &id);
    int problem = numeric ? getpwuid_r(id, &entry, scratch, ENTRY_BYTES, &found)
                          : getpwnam_r(name, &entry, scratch, ENTRY_BYTES, &found);
    if (!found && !numeric)
        return problem ? error_system(problem, "cannot look up the user \"%s\"", name)
                       : error_new(ERROR_NOT_FOUND, "this node has no user \"%s\"", name);
    account->has_entry = found;
    account->uid = found ? found->pw_uid : id;
    account->gid = found ? found->pw_gid : id;
    account->name = xstrdup(found ? found->pw_name : name);
    account->home = xstrdup(found ? found->pw_dir : "/");
    return NULL;
}

static Error *find_group(const char *name, char *scratch, gid_t *gid)
{
    struct group entry, *found = NULL;
    if (is_id(name, gid))
        return NULL;
    int problem = getgrnam_r(name, &entry, scratch, ENTRY_BYTES, &found);
    if (!found)
        return problem ? error_system(problem, "cannot look up the group \"%s\"", name)
                       : error_new(ERROR_NOT_FOUND, "this node has no group \"%s\"", name);
    *gid = found->gr_gid;
    return NULL;
}

Error *account_find(const char *user, Account *account)
{
    AUTO_FREE char *scratch = xmalloc(ENTRY_BYTES);
    AUTO_FREE char *name = xmemdup(user, strcspn(user, ":"));
    TRY(find_user(name, scratch, account));
    const char *group = strchr(user, ':');
    if (group)
        TRY(find_group(group + 1, scratch, &account->gid));

    int count = GROUPS_GUESS;
    do
        vec_reserve(&account->groups, (size_t)count);
    while (getgrouplist(account->name, account->gid, account->groups.items, &count) < 0);
    account->groups.count = (size_t)count;
    return NULL;
}

Error *account_is_in_group(const Account *account, const char *group, bool *is_member)
{
    AUTO_FREE char *scratch = xmalloc(ENTRY_BYTES);
    gid_t gid;
    *is_member = false;
    AUTO_ERROR Error *error = find_group(group, scratch, &gid);
    if (error)
        return error->code == ERROR_NOT_FOUND ? NULL : TAKE(error);
    VEC_EACH (each, &account->groups)
        /* A user who has no entry is only assumed to have the group of the same number. */
        *is_member |= each == gid && (account->has_entry || gid != account->gid);
    return NULL;
}

void account_free(Account *account)
{
    vec_free(&account->groups);
    free(TAKE(account->name));
    free(TAKE(account->home));
}
