/* Drivers take device nodes, mounts and variables, and run no hooks. NVIDIA's hooks only make links to its libraries
 * and tell the loader of them, so each such link becomes one more mount of the library. */
#include "edits.h"

#include <errno.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "orch/util/text.h"

static const char *const both_edits[] = {"common", "edits"};
/* Every distribution's loader looks in one of these without being told. */
static const char *const library_folders[] = {"/usr/lib", "/usr/lib64"};

static bool has_numbers(const json_t *node)
{
    return edit_number(node, "major") > 0 && !orch_equal(orch_json_text(node, "type"), "p");
}

static bool is_listed(const char *word, const json_t *list)
{
    JSON_EACH (item, list)
        if (orch_equal(json_string_value(item), word))
            return true;
    return false;
}

static char *problem_of(const json_t *edits)
{
    struct stat file;
    JSON_EACH (node, json_object_get(edits, "deviceNodes")) {
        bool exists = stat(edit_host_path(node), &file) == 0;
        /* With numbers and no path on the host, a spec describes a node that is only to be made. */
        if (!exists && (!has_numbers(node) || json_object_get(node, "hostPath")))
            return orch_format("%s: %s", edit_host_path(node), strerror(errno));
        if (exists && !S_ISCHR(file.st_mode) && !S_ISBLK(file.st_mode))
            return orch_format("%s is not a device", edit_host_path(node));
    }
    JSON_EACH (mount, json_object_get(edits, "mounts"))
        if (stat(edit_host_path(mount), &file) != 0)
            return orch_format("%s: %s", edit_host_path(mount), strerror(errno));
    return NULL;
}

char *edits_problem(const json_t *unit)
{
    for (size_t i = 0; i < ORCH_COUNT_OF(both_edits); i++) {
        ORCH_AUTO_FREE char *problem = problem_of(json_object_get(unit, both_edits[i]));
        if (problem)
            return orch_format("%s; if the driver has changed, generate %s again", problem,
                               orch_json_text(unit, "file"));
    }
    return NULL;
}

static bool is_nvidias(const json_t *hook)
{
    const char *name = strrchr(orch_json_text(hook, "path"), '/');
    return name && orch_has_word("nvidia-ctk nvidia-cdi-hook", " ", name + 1);
}

void edits_warn(const json_t *unit, OrchFacts *facts)
{
    static const char *const unsupported[] = {"intelRdt", "netDevices"};
    for (size_t i = 0; i < ORCH_COUNT_OF(both_edits); i++) {
        const json_t *edits = json_object_get(unit, both_edits[i]);
        JSON_EACH (hook, json_object_get(edits, "hooks"))
            if (!is_nvidias(hook))
                orch_warn(facts, "%s: orch does not run the hook %s", orch_json_text(unit, "file"),
                          orch_json_text(hook, "path"));
        for (size_t key = 0; key < ORCH_COUNT_OF(unsupported); key++)
            if (json_object_get(edits, unsupported[key]))
                orch_warn(facts, "%s: %s has no effect in orch", orch_json_text(unit, "file"), unsupported[key]);
    }
}

/* A node in the plugin's private folder that is open to all. An engine copies a node's mode and owner, and the task may
 * not be in the group that owns the host's. Returns NULL if there is no need for one, or it cannot be made. */
static char *make_stand_in(const OrchHost *host, const json_t *node)
{
    struct stat file;
    if (stat(edit_host_path(node), &file) != 0) {
        json_int_t minor = edit_number(node, "minor");
        file.st_mode = orch_equal(orch_json_text(node, "type"), "b") ? S_IFBLK : S_IFCHR;
        file.st_rdev = makedev((unsigned)edit_number(node, "major"), minor > 0 ? (unsigned)minor : 0);
    } else if ((file.st_mode & (S_IROTH | S_IWOTH)) == (S_IROTH | S_IWOTH)) {
        return NULL;
    }
    char *path = orch_format("%s/%s-%u-%u", host->data_dir, S_ISBLK(file.st_mode) ? "block" : "char",
                             major(file.st_rdev), minor(file.st_rdev));
    if ((mknod(path, file.st_mode & S_IFMT, file.st_rdev) == 0 || errno == EEXIST) && chmod(path, 0666) == 0)
        return path;
    free(path);
    return NULL;
}

static void add_mount(OrchGrant *grant, const json_t *mount, const char *task_path)
{
    bool read_only = is_listed("ro", json_object_get(mount, "options"));
    grant->mount(grant, &(OrchMount){sizeof(OrchMount), edit_host_path(mount), task_path, read_only, "private"});
}

/* For an argument TARGET::LINK. Passes over a link to what is not mounted. */
static void add_link(OrchGrant *grant, const json_t *mounts, const char *pair)
{
    const char *link = strstr(pair, "::/");
    if (!link)
        return;
    ORCH_AUTO_FREE char *target = orch_format("%.*s", (int)(link - pair), pair);
    const char *name = strrchr(target, '/') ? strrchr(target, '/') + 1 : target;
    JSON_EACH (mount, mounts) {
        /* The target may itself be a link, as libcuda.so.1 is to libcuda.so.580.95. */
        ORCH_AUTO_FREE char *beside = orch_format(
            "%.*s/%s", (int)(strrchr(edit_host_path(mount), '/') - edit_host_path(mount)), edit_host_path(mount), name);
        ORCH_AUTO_FREE char *real = realpath(beside, NULL),
                            *mounted = real ? realpath(edit_host_path(mount), NULL) : NULL;
        if (orch_equal(real, mounted)) {
            add_mount(grant, mount, link + strlen("::"));
            return;
        }
    }
}

/* Programs ask for a library by a name such as libcuda.so.1, which on the host is a link beside it. */
static void add_loader_names(OrchGrant *grant, const json_t *mount)
{
    const char *path = edit_host_path(mount), *version = strstr(strrchr(path, '/'), ".so.");
    struct stat library, other;
    if (!version || strpbrk(path, "*?[\\") || stat(path, &library) != 0)
        return;
    ORCH_AUTO_FREE char *pattern = orch_format("%.*s.so.*", (int)(version - path), path);
    __attribute__((cleanup(globfree))) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    const char *inside = edit_task_path(mount);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = strrchr(found.gl_pathv[i], '/');
        bool is_same =
            stat(found.gl_pathv[i], &other) == 0 && other.st_dev == library.st_dev && other.st_ino == library.st_ino;
        /* One that has no link is asked for by its whole name. */
        if (!is_same || (found.gl_pathc > 1 && orch_equal(found.gl_pathv[i], path)))
            continue;
        ORCH_AUTO_FREE char *beside = orch_format("%.*s%s", (int)(strrchr(inside, '/') - inside), inside, name);
        add_mount(grant, mount, beside);
        for (size_t folder = 0; folder < ORCH_COUNT_OF(library_folders); folder++) {
            ORCH_AUTO_FREE char *usual = orch_format("%s%s", library_folders[folder], name);
            add_mount(grant, mount, usual);
        }
    }
}

static void imitate_hook(OrchGrant *grant, const json_t *mounts, const json_t *hook)
{
    const json_t *args = json_object_get(hook, "args");
    if (is_listed("create-symlinks", args))
        JSON_EACH (arg, args)
            add_link(grant, mounts, orch_skip_prefix(json_string_value(arg), "--link=") ?: json_string_value(arg) ?: "");
    if (is_listed("update-ldcache", args))
        JSON_EACH (mount, mounts)
            add_loader_names(grant, mount);
}

void edits_apply(const OrchHost *host, const json_t *edits, OrchGrant *grant)
{
    const json_t *mounts = json_object_get(edits, "mounts");
    JSON_EACH (variable, json_object_get(edits, "env"))
        grant->variable(grant, json_string_value(variable));
    JSON_EACH (node, json_object_get(edits, "deviceNodes")) {
        ORCH_AUTO_FREE char *stand_in = make_stand_in(host, node);
        const char *permissions = orch_json_text(node, "permissions");
        grant->node(grant, &(OrchDeviceNode){sizeof(OrchDeviceNode), stand_in ?: edit_host_path(node),
                                             edit_task_path(node), *permissions ? permissions : "rwm"});
    }
    JSON_EACH (mount, mounts)
        add_mount(grant, mount, edit_task_path(mount));
    JSON_EACH (hook, json_object_get(edits, "hooks"))
        if (is_nvidias(hook))
            imitate_hook(grant, mounts, hook);
}
