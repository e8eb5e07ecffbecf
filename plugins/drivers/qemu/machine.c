/* Turns a task into qemu's options. */
#include "drivers/qemu/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "orch/util/paths.h"
#include "orch/util/ports.h"
#include "orch/util/text.h"

/* A comma would start another option. */
static bool check_word(OrchCall *call, const OrchValue *config, const char *key)
{
    const char *word = orch_get_string(config, key);
    return (*word && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789._-")]) ||
           orch_fail(call, ORCH_INVALID, "%s must be one word, not \"%s\"", key, word);
}

/* qemu opens its disk by name, and by then another task could have put a link there. So a qemu that is not confined
 * gets a second name for the file, in the task's own folder. */
static bool hold_in_place(OrchCall *call, const OrchTask *task, char **real)
{
    ORCH_AUTO_CLOSE int fd = orch_open_without_links(*real, false);
    ORCH_AUTO_FREE char *opened = orch_format("/proc/self/fd/%d", fd), *checked = *real;
    *real = orch_format("%s/shared-image", task->task_dir);
    return (fd >= 0 && (unlink(*real) == 0 || errno == ENOENT) &&
            linkat(AT_FDCWD, opened, AT_FDCWD, *real, AT_SYMLINK_FOLLOW) == 0) ||
           orch_fail(call, ORCH_FAILED, "image_path: cannot link %s into the task's folder: %s", checked,
                     strerror(errno));
}

/* Only for a clear error: an image that passes for raw is opened as raw. */
static bool check_raw(OrchCall *call, const char *image, const char *real)
{
    static const char *const signatures[] = {"QFI\xfb",  "QED",      "KDMV", "COWD",   "# Disk",
                                             "vhdxfile", "conectix", "<<< ", "Without"};
    char start[16] = "";
    ORCH_AUTO_CLOSE int fd = open(real, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || read(fd, start, sizeof start - 1) < 0)
        return orch_fail(call, ORCH_FAILED, "image_path: cannot read %s: %s", image, strerror(errno));
    for (size_t i = 0; i < ORCH_COUNT_OF(signatures); i++)
        if (orch_skip_prefix(start, signatures[i]))
            return orch_fail(call, ORCH_DENIED,
                             "image_path: %s is not a raw image, so it could name any file of the host, and this "
                             "kernel has no Landlock to prevent that; convert it, or have the operator set confine = "
                             "false in the qemu plugin",
                             image);
    return true;
}

static bool add_disk(const OrchValue *settings, OrchCall *call, const OrchTask *task, bool only_raw, OrchStrings *args)
{
    static const char *const interfaces[] = {"ide", "scsi", "sd", "mtd", "floppy", "pflash", "virtio", "none"};
    const char *image = orch_get_string(task->config, "image_path");
    const char *interface = orch_get_string(task->config, "drive_interface");
    bool is_known = false;
    for (size_t i = 0; i < ORCH_COUNT_OF(interfaces); i++)
        is_known |= orch_equal(interface, interfaces[i]);
    if (!is_known)
        return orch_fail(call, ORCH_INVALID,
                         "drive_interface must be ide, scsi, sd, mtd, floppy, pflash, virtio or none, not \"%s\"",
                         interface);

    ORCH_AUTO_FREE char *path =
        image[0] == '/' ? orch_format("%s", image) : orch_format("%s/%s", task->task_dir, image);
    ORCH_AUTO_FREE char *real = realpath(path, NULL);
    struct stat file;
    if (!real || stat(real, &file) != 0)
        return orch_fail(call, ORCH_NOT_FOUND, "image_path: cannot find %s: %s", image, strerror(errno));
    bool allowed = orch_path_is_in_allocation(real, task);
    ORCH_EACH (folder, orch_get(settings, "image_paths"))
        allowed |= orch_path_is_beneath(real, folder->string);
    if (!allowed)
        return orch_fail(call, ORCH_DENIED,
                         "image_path: %s is outside the allocation's folder and the qemu plugin's image_paths", image);
    if (!S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode))
        return orch_fail(call, ORCH_INVALID, "image_path: %s is not a file or a disk", image);
    if (only_raw &&
        ((orch_path_is_shared(real, task) && !hold_in_place(call, task, &real)) || !check_raw(call, image, real)))
        return false;

    ORCH_AUTO_FREE char *escaped = orch_allocated(calloc(strlen(real) + 1, 2));
    for (char *from = real, *to = escaped; *from; *to++ = *from++)
        if (*from == ',')
            *to++ = ',';
    orch_strings_add(args, "-drive");
    orch_strings_add(args, "file=%s,if=%s,id=image0%s", escaped, interface, only_raw ? ",format=raw" : "");
    return true;
}

/* As many as it has reserved cores, or as it takes to use its share of the node. */
static int64_t count_cpus(const OrchTask *task)
{
    int64_t count = 0, present = sysconf(_SC_NPROCESSORS_ONLN), total_mhz = MAX(task->node_cpu_mhz, 1);
    for (const char *at = task->cpu_set; at && *at;) {
        char *end;
        long first = strtol(at, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        count += last - first + 1;
        at = *end ? end + 1 : end;
    }
    return count ?: MAX(MIN((task->cpu_mhz * present + total_mhz - 1) / total_mhz, present), 1);
}

static bool add_processor(OrchCall *call, const OrchTask *task, OrchStrings *args)
{
    if (!check_word(call, task->config, "accelerator") || !check_word(call, task->config, "machine_type"))
        return false;
    const char *accelerator = orch_get_string(task->config, "accelerator");
    if (orch_equal(accelerator, "kvm")) {
        ORCH_AUTO_CLOSE int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
        if (kvm < 0)
            return orch_fail(call, ORCH_UNAVAILABLE, "accelerator: this node has no KVM (/dev/kvm: %s); tcg needs none",
                             strerror(errno));
        orch_strings_add_pair(args, "-cpu", "host");
    }
    orch_strings_add(args, "-machine");
    orch_strings_add(args, "type=%s,accel=%s", orch_get_string(task->config, "machine_type"), accelerator);
    orch_strings_add(args, "-m");
    orch_strings_add(args, "%lldM", (long long)task->memory_mb);
    orch_strings_add(args, "-smp");
    orch_strings_add(args, "%lld", (long long)count_cpus(task));
    return true;
}

static bool add_forwarding(OrchCall *call, const OrchTask *task, OrchStrings *args)
{
    const OrchValue *map = orch_get(task->config, "port_map");
    ORCH_AUTO_FREE char *network = orch_format("user,id=user.0");
    ORCH_EACH (item, map) {
        const OrchPort *port = orch_port_find(call, task, "port_map", item->key);
        int inside = port ? orch_port_mapped(call, item) : 0;
        if (!inside)
            return false;
        /* In a group's namespace, the node's port has been mapped once already. */
        const char *address = task->network_namespace ? "" : port->host_address;
        int outside = task->network_namespace && port->task_port ? port->task_port : port->host_port;
        if (strchr(address, ':'))
            return orch_fail(call, ORCH_INVALID, "port_map: qemu forwards only IPv4, and the port \"%s\" is on %s",
                             item->key, address);
        ORCH_AUTO_FREE char *before = network;
        network = orch_format("%s,hostfwd=tcp:%s:%d-:%d,hostfwd=udp:%s:%d-:%d", before, address, outside, inside,
                              address, outside, inside);
    }
    if (orch_first(map)) {
        orch_strings_add_pair(args, "-netdev", network);
        orch_strings_add_pair(args, "-device", "virtio-net,netdev=user.0");
    }
    return true;
}

static void add_channels(const OrchTask *task, OrchStrings *args)
{
    bool has_own_console = false;
    ORCH_EACH (arg, orch_get(task->config, "args"))
        has_own_console |= orch_equal(arg->string, "-serial") || orch_skip_prefix(arg->string, "stdio") ||
                           orch_equal(arg->string, "mon:stdio");
    orch_strings_add_pair(args, "-display", "none");
    orch_strings_add_pair(args, "-monitor", "none");
    if (!has_own_console)
        orch_strings_add_pair(args, "-serial", "stdio");
    orch_strings_add_pair(args, "-qmp", "unix:" MONITOR_SOCKET ",server=on,wait=off");
    if (orch_get_bool(task->config, "guest_agent")) {
        orch_strings_add_pair(args, "-chardev", "socket,path=qa.sock,server=on,wait=off,id=qga0");
        orch_strings_add_pair(args, "-device", "virtio-serial");
        orch_strings_add_pair(args, "-device", "virtserialport,chardev=qga0,name=org.qemu.guest_agent.0");
    }
}

static bool add_own_args(const OrchValue *settings, OrchCall *call, const OrchTask *task, OrchStrings *args)
{
    const OrchValue *allowed = orch_get(settings, "args_allowlist");
    bool follows_option = false;
    ORCH_EACH (arg, orch_get(task->config, "args")) {
        bool is_option = arg->string[0] == '-';
        /* qemu takes a word that stands alone for another disk. */
        if (orch_first(allowed) && (is_option ? !orch_is_listed(arg->string, allowed) : !follows_option))
            return orch_fail(call, ORCH_DENIED,
                             "args: the operator has not put \"%s\" in the qemu plugin's args_allowlist", arg->string);
        follows_option = is_option;
        orch_strings_add(args, "%s", arg->string);
    }
    return true;
}

bool machine_describe(const OrchValue *settings, OrchCall *call, const OrchTask *task, bool only_raw, OrchStrings *args)
{
    orch_strings_add(args, "-name");
    orch_strings_add(args, "orch-%s", task->run_id);
    add_channels(task, args);
    return add_processor(call, task, args) && add_disk(settings, call, task, only_raw, args) &&
           add_forwarding(call, task, args) && add_own_args(settings, call, task, args);
}
