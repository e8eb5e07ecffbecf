/* Which files a confined qemu may open. */
#include "drivers/qemu/confinement.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#define READ "-r"
#define WRITE "-w"

static const struct {
    const char *access, *path;
    bool only_with_args;
} host_paths[] = {
    {READ, "/etc/ld.so.cache", false}, {READ, "/etc/localtime", false},  {READ, "/etc/qemu", false},
    {READ, "/etc/resolv.conf", false}, {READ, "/run/resolvconf", false}, {READ, "/run/systemd/resolve", false},
    {READ, "/nix/store", false},       {READ, "/dev/urandom", false},    {WRITE, "/dev/null", false},
    {WRITE, "/dev/kvm", false},        {READ, "/etc/hosts", true},       {READ, "/etc/nsswitch.conf", true},
    {READ, "/etc/qemu-ifup", true},    {READ, "/etc/qemu-ifdown", true}, {READ, "/sys", true},
    {WRITE, "/dev/net/tun", true},     {WRITE, "/dev/vhost-net", true},  {WRITE, "/dev/vhost-vsock", true},
    {WRITE, "/dev/vfio", true},        {WRITE, "/dev/bus/usb", true},    {WRITE, "/dev/dri", true},
    {WRITE, "/dev/ptmx", true},        {WRITE, "/dev/pts", true},
};

/* Programs, libraries and firmware: the system's, and those installed with this qemu. */
static void allow_software(OrchStrings *args, const char *program)
{
    static const char *const folders[] = {"bin", "sbin", "lib", "lib64", "libexec", "share"};
    ORCH_AUTO_FREE char *real = realpath(program, NULL);
    orch_strings_add_pair(args, READ, program);
    const char *const prefixes[] = {"", "/usr", real ? dirname(dirname(real)) : ""};
    for (size_t i = 0; i < ORCH_COUNT_OF(prefixes); i++)
        for (size_t j = 0; j < ORCH_COUNT_OF(folders); j++) {
            ORCH_AUTO_FREE char *path = orch_format("%s/%s", prefixes[i], folders[j]);
            orch_strings_add_pair(args, READ, path);
        }
}

/* Of another task's folder only local/, which leaves out its secrets, and not if that has become a link. The paths are
 * relative, for a user who may not walk the folders above. */
static void allow_allocation(OrchStrings *args, const OrchTask *task)
{
    orch_strings_add_pair(args, WRITE, ".");
    orch_strings_add_pair(args, WRITE, "../alloc");
    ORCH_AUTO_FREE char *root = orch_format("%s/..", task->task_dir);
    DIR *tasks = opendir(root);
    for (const struct dirent *other; tasks && (other = readdir(tasks));) {
        if (other->d_name[0] == '.' || orch_equal(other->d_name, "alloc") || orch_equal(other->d_name, task->name))
            continue;
        ORCH_AUTO_FREE char *local = orch_format("../%s/local", other->d_name);
        struct stat file;
        if (fstatat(dirfd(tasks), orch_skip_prefix(local, "../"), &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(file.st_mode))
            orch_strings_add_pair(args, WRITE, local);
    }
    if (tasks)
        closedir(tasks);
}

void confinement_describe(const OrchValue *settings, const OrchTask *task, const char *program, OrchStrings *args)
{
    const OrchValue *own_args = orch_get(task->config, "args");
    allow_software(args, program);
    for (size_t i = 0; i < ORCH_COUNT_OF(host_paths); i++)
        if (!host_paths[i].only_with_args || orch_first(own_args))
            orch_strings_add_pair(args, host_paths[i].access, host_paths[i].path);
    allow_allocation(args, task);
    ORCH_EACH (folder, orch_get(settings, "image_paths"))
        orch_strings_add_pair(args, WRITE, folder->string);
}
