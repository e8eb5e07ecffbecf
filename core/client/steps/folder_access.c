/* Who may enter an allocation's folder and its tasks' secrets. */
#include "client/steps/folder_access.h"

#include <endian.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/os/account.h"
#include "client/environment/task_spec.h"
#include "client/files/secrets_folder.h"
#include "plugin/interfaces/driver.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define USERS_OPTION "alloc_dir.users"

enum {
    MOST_ACL_ENTRIES = 500, /* what fits in one block of a file system */
    PRIVATE_MODE = 0700,
    PASSABLE_MODE = 0711,
    OPEN_MODE = 0777,
};

typedef struct {
    char *dir;
    char *user; /* NULL for the agent's, or one of an image */
    OrchFilesystem filesystem;
    SecretsFolder secrets;
} TaskAccess;

struct FolderAccess {
    char *dir;
    Strings extra_users; /* the users that the operator lets into every allocation's folder */
    VEC(TaskAccess) tasks;
};

bool task_user_is_interpolated(const Task *task)
{
    return strstr(text_or_empty(task->user), "${") != NULL;
}

static char *user_of(const TaskRunner *runner, OrchFilesystem filesystem)
{
    const Task *task = task_runner_task(runner);
    if (filesystem == ORCH_FILESYSTEM_IMAGE || geteuid() != 0)
        return NULL;
    if (text_is_empty(task->user))
        return filesystem == ORCH_FILESYSTEM_CHROOT ? xstrdup("nobody") : NULL;
    if (!runner->driver || !task_user_is_interpolated(task))
        return xstrdup(task->user);
    AUTO_ENVIRONMENT Environment environment = task_environment(runner, false);
    return environment_expand(&environment, task->user);
}

FolderAccess *folder_access_new(const AllocRunner *runner)
{
    FolderAccess *access = NEW(FolderAccess);
    access->dir = xstrdup(runner->dir);
    access->extra_users =
        strings_split(text_or_empty(string_map_get(&runner->client->config->client.options, USERS_OPTION)), ',');
    VEC_EACH (each, &runner->tasks) {
        const Task *task = task_runner_task(each);
        OrchFilesystem filesystem =
            each->driver ? driver_traits(each->driver->plugin)->filesystem : ORCH_FILESYSTEM_HOST;
        TaskAccess added = {xasprintf("%s/%s", runner->dir, task->name), user_of(each, filesystem), filesystem,
                            .secrets = {task->resources->secrets_mb, .takes_artifacts = task->artifacts.count > 0}};
        added.secrets.was_in_use = each->unverified || each->progress->state->started_ns;
        vec_push(&access->tasks, added);
    }
    return access;
}

void folder_access_free(FolderAccess *access)
{
    if (!access)
        return;
    VEC_EACH (task, &access->tasks) {
        free(task.dir);
        free(task.user);
    }
    vec_free(&access->tasks);
    strings_free(&access->extra_users);
    free(access->dir);
    free(access);
}

static Error *set_mode(const char *path, mode_t mode)
{
    return chmod(path, mode) == 0 ? NULL : error_system(errno, "cannot set the mode of %s", path);
}

static void add_once(Ints *uids, uid_t uid)
{
    if (!ints_contain(uids, uid))
        ints_insert(uids, uid);
}

typedef struct {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[MOST_ACL_ENTRIES];
} Acl;

static struct posix_acl_xattr_entry acl_entry(uint16_t tag, uint16_t rights, int64_t id)
{
    return (struct posix_acl_xattr_entry){htole16(tag), htole16(rights), htole32((uint32_t)id)};
}

/* Adds to the users that the folder's ACL has, and shuts out all others. */
static Error *extend_acl(const char *dir, Ints *uids)
{
    Acl acl;
    ssize_t size = getxattr(dir, ACL_ATTRIBUTE, &acl, sizeof acl);
    for (size_t at = 0; size > 0 && at < ((size_t)size - sizeof acl.header) / sizeof *acl.entries; at++)
        if (le16toh(acl.entries[at].e_tag) == ACL_USER)
            add_once(uids, le32toh(acl.entries[at].e_id));
    if (uids->count + 4 > MOST_ACL_ENTRIES)
        return error_new(ERROR_INVALID, "%zu users are too many for one allocation's folder", uids->count);

    struct posix_acl_xattr_entry *next = acl.entries;
    acl.header.a_version = htole32(POSIX_ACL_XATTR_VERSION);
    *next++ = acl_entry(ACL_USER_OBJ, ACL_READ | ACL_WRITE | ACL_EXECUTE, ACL_UNDEFINED_ID);
    VEC_EACH (uid, uids)
        *next++ = acl_entry(ACL_USER, ACL_READ | ACL_EXECUTE, uid);
    *next++ = acl_entry(ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID);
    *next++ = acl_entry(ACL_MASK, ACL_READ | ACL_EXECUTE, ACL_UNDEFINED_ID);
    *next++ = acl_entry(ACL_OTHER, 0, ACL_UNDEFINED_ID);
    if (setxattr(dir, ACL_ATTRIBUTE, &acl, (size_t)((char *)next - (char *)&acl), 0) == 0)
        return NULL;
    /* A file system without ACLs can only let all pass. The secrets stay closed. */
    return errno == EOPNOTSUPP ? set_mode(dir, PASSABLE_MODE) : error_system(errno, "cannot set the ACL of %s", dir);
}

static Error *admit(const char *dir, Ints *uids)
{
    /* Two tasks of a group may learn their users at the same time. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    Error *error = extend_acl(dir, uids);
    pthread_mutex_unlock(&lock);
    return error;
}

/* `is_shared`: users other than the agent's can enter the allocation's folder. */
static Error *set_up_secrets(const TaskAccess *task, bool is_shared, Ints *admitted)
{
    SecretsFolder secrets = task->secrets;
    secrets.uid = geteuid();
    AUTO_ACCOUNT Account account = {0};
    /* If there is no such user, the driver says so when the task is to start. */
    AUTO_ERROR Error *unknown = task->user ? account_find(task->user, &account) : NULL;
    if (task->user && !unknown) {
        secrets.uid = account.uid;
        secrets.gid = account.gid;
    }
    if (task->filesystem == ORCH_FILESYSTEM_HOST && secrets.uid != geteuid())
        add_once(admitted, secrets.uid);

    /* An image takes only what is in the task's folder. A chroot is that folder, which must therefore stay open. */
    bool has_image = task->filesystem == ORCH_FILESYSTEM_IMAGE;
    if (has_image && is_shared)
        TRY(set_mode(task->dir, PRIVATE_MODE));
    bool has_private_parent = has_image || (task->filesystem == ORCH_FILESYSTEM_CHROOT && !is_shared);
    secrets.mode = has_private_parent ? OPEN_MODE : PRIVATE_MODE;
    return secrets_folder_set_up(task->dir, &secrets);
}

Error *folder_access_apply(const FolderAccess *access)
{
    AUTO_VEC Ints admitted = {0};
    VEC_EACH (user, &access->extra_users) {
        AUTO_ACCOUNT Account account = {0};
        TRY_WRAP(account_find(user, &account), "the client's option " USERS_OPTION);
        add_once(&admitted, account.uid);
    }
    bool is_shared = admitted.count > 0;
    VEC_EACH (task, &access->tasks)
        is_shared |= task.filesystem == ORCH_FILESYSTEM_HOST && task.user;
    if (!is_shared)
        TRY(set_mode(access->dir, PRIVATE_MODE));
    VEC_EACH (task, &access->tasks)
        TRY(set_up_secrets(&task, is_shared, &admitted));
    return admitted.count > 0 ? admit(access->dir, &admitted) : NULL;
}
