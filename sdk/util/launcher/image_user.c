/* Looks up a container's user and groups in its own /etc/passwd and /etc/group, as Docker does. The C library's
 * look-ups would load the image's code while the launcher is still root. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "orch/util/text.h"
#include "util/launcher/steps.h"

enum {
    TABLE_MAX_BYTES = 16 << 20,
};

/* NULL unless it is a plain file: an image could have a FIFO or an endless device there. */
static FILE *open_table(const char *path)
{
    struct stat file, opened;
    ORCH_AUTO_CLOSE int found = launcher_find_in_image(path);
    if (fstat(found, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 || file.st_size > TABLE_MAX_BYTES)
        return NULL;
    /* A container that runs could have changed it since, and may have a /proc of its own making. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fstat(fd, &opened) == 0 && opened.st_dev == file.st_dev && opened.st_ino == file.st_ino)
        return fdopen(fd, "r");
    launcher_die("cannot open the container's %s as it was found", path);
}

/* A number that does not fit is refused, where it would wrap around to root's. */
static bool parse_id(const char *text, uint32_t *id)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    unsigned long long number = strtoull(text, NULL, 10);
    errno = 0;
    if (number > INT32_MAX)
        launcher_die("%s is too large for the id of a user or a group", text);
    *id = (uint32_t)number;
    return true;
}

static void add_group(Options *options, gid_t gid)
{
    for (size_t i = 0; i < options->group_count; i++)
        if (options->groups[i] == gid)
            return;
    options->groups = orch_allocated(reallocarray(options->groups, options->group_count + 1, sizeof gid));
    options->groups[options->group_count++] = gid;
}

static gid_t find_group(const char *name)
{
    gid_t gid;
    if (parse_id(name, &gid))
        return gid;
    FILE *table = open_table("/etc/group");
    const struct group *entry = NULL;
    while (table && (entry = fgetgrent(table)) && !orch_equal(entry->gr_name, name))
        continue;
    errno = 0;
    if (!entry)
        launcher_die("the image's /etc/group has no group \"%s\"", name);
    fclose(table);
    return entry->gr_gid;
}

static void add_memberships(Options *options, const char *user)
{
    FILE *table = open_table("/etc/group");
    for (const struct group *entry; table && (entry = fgetgrent(table));)
        for (char **member = entry->gr_mem; *member; member++)
            if (orch_equal(*member, user))
                add_group(options, entry->gr_gid);
    if (table)
        fclose(table);
}

const char *launcher_find_user(Options *options)
{
    ORCH_AUTO_FREE char *user = orch_format("%s", options->user ?: "");
    char *group = user;
    strsep(&group, ":");
    bool has_group = group && *group, is_id = parse_id(*user ? user : "0", &options->uid);
    FILE *table = open_table("/etc/passwd");
    const struct passwd *entry = NULL;
    while (table && (entry = fgetpwent(table)) &&
           (is_id ? entry->pw_uid != options->uid : !orch_equal(entry->pw_name, user)))
        continue;
    if (table)
        fclose(table);
    errno = 0;
    if (!entry && !is_id)
        launcher_die("the image's /etc/passwd has no user \"%s\"", user);
    if (entry)
        options->uid = entry->pw_uid;
    options->gid = has_group ? find_group(group) : entry ? entry->pw_gid : 0;
    add_group(options, options->gid);
    if (entry && !has_group)
        add_memberships(options, entry->pw_name);
    for (size_t i = 0; i < options->group_names.count; i++)
        add_group(options, find_group(options->group_names.items[i]));
    return entry && entry->pw_dir && *entry->pw_dir ? entry->pw_dir : "/";
}
