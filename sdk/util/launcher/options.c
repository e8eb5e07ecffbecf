/* Reads the launcher's arguments. */
#include "util/launcher/options.h"

#include <errno.h>

#include "orch/process.h"
#include "orch/util/text.h"

enum {
    EXIT_NOT_STARTED = 127,
};

void launcher_die(const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    vdprintf(ORCH_LAUNCHER_ERROR_FD, format, arguments);
    va_end(arguments);
    if (cause)
        dprintf(ORCH_LAUNCHER_ERROR_FD, ": %s", strerror(cause));
    _exit(EXIT_NOT_STARTED);
}

/* Those that are not kept as they come. */
typedef struct {
    const char *uid, *gid, *capabilities;
    Values mounts, groups, share, namespaces;
} Unparsed;

typedef struct {
    const char *name;
    bool *flag;
    const char **text;
    Values *values;
    int arity; /* of `values` */
} Option;

/* Returns how many arguments the option took, itself included. */
static int read_option(const Option *option, char **args, int left)
{
    int arity = option->flag ? 0 : option->text ? 1 : option->arity;
    if (left <= arity)
        launcher_die("the launcher's option %s lacks a value", option->name);
    if (option->flag)
        *option->flag = true;
    if (option->text)
        *option->text = args[1];
    for (int i = 1; option->values && i <= arity; i++) {
        Values *values = option->values;
        values->items = orch_allocated(reallocarray(values->items, values->count + 1, sizeof *values->items));
        values->items[values->count++] = args[i];
    }
    return 1 + arity;
}

/* Returns the index of the "--" that ends them. */
static int read_all(Options *options, Unparsed *unparsed, int count, char **args)
{
    const Option table[] = {
        {"--root", .text = &options->root},
        {"--join", .text = &options->join},
        {"--mount", .values = &unparsed->mounts, 3},
        {"--device", .values = &options->devices, 2},
        {"--cpu-share", .values = &unparsed->share, 2},
        {"--hostname", .text = &options->hostname},
        {"--work-dir", .text = &options->work_dir},
        {"--capabilities", .text = &unparsed->capabilities},
        {"--uid", .text = &unparsed->uid},
        {"--gid", .text = &unparsed->gid},
        {"--group", .values = &unparsed->groups, 1},
        {"--private", .values = &unparsed->namespaces, 1},
        {"--no-pivot", .flag = &options->no_pivot},
        {"--image", .flag = &options->image},
        {"--layer", .values = &options->layers, 1},
        {"--user", .text = &options->user},
        {"--group-name", .values = &options->group_names, 1},
        {"--read-only", .flag = &options->read_only},
        {"--init", .flag = &options->init},
        {"--terminal", .flag = &options->terminal},
        {"--interactive", .flag = &options->interactive},
        {"--no-new-privileges", .flag = &options->no_new_privileges},
        {"--privileged", .flag = &options->privileged},
        {"--shm-bytes", .text = &options->shm_bytes},
        {"--filter-cache", .text = &options->filter_cache},
        {"--sysctl", .values = &options->sysctls, 2},
        {"--ulimit", .values = &options->ulimits, 3},
    };
    int at = 1;
    while (at < count && strcmp(args[at], "--") != 0) {
        const Option *option = table;
        while (strcmp(option->name, args[at]) != 0)
            if (++option == table + ORCH_COUNT_OF(table))
                launcher_die("the launcher does not know the option %s", args[at]);
        at += read_option(option, args + at, count - at);
    }
    return at;
}

static uint64_t number_of(const char *text)
{
    return text ? strtoull(text, NULL, 10) : 0;
}

static Mount mount_of(const char *kind, const char *source, const char *target)
{
    return (Mount){source,
                   target,
                   .system = orch_equal(kind, "system"),
                   .read_only = !orch_has_word(kind, ",", "rw"),
                   .slave = orch_has_word(kind, ",", "slave"),
                   .shared = orch_has_word(kind, ",", "shared"),
                   .tmpfs = orch_has_word(kind, ",", "tmpfs"),
                   .fill = orch_has_word(kind, ",", "fill"),
                   .noexec = orch_has_word(kind, ",", "noexec"),
                   .nosuid = orch_has_word(kind, ",", "nosuid"),
                   .nodev = orch_has_word(kind, ",", "nodev")};
}

void launcher_read_options(Options *options, int count, char **args)
{
    *options = (Options){.work_dir = "/"};
    Unparsed unparsed = {0};
    errno = 0;
    int end = read_all(options, &unparsed, count, args);
    if (end + 1 >= count || (!options->root && !options->join))
        launcher_die("the launcher was given no task");
    options->argv = args + end + 1;
    options->uid = (uid_t)number_of(unparsed.uid);
    options->gid = (gid_t)number_of(unparsed.gid);
    options->capabilities = number_of(unparsed.capabilities);
    for (size_t i = 0; i < unparsed.namespaces.count; i++) {
        options->private_pids |= orch_equal(unparsed.namespaces.items[i], "pid");
        options->private_ipc |= orch_equal(unparsed.namespaces.items[i], "ipc");
        options->private_network |= orch_equal(unparsed.namespaces.items[i], "net");
        options->private_cgroups |= orch_equal(unparsed.namespaces.items[i], "cgroup");
    }
    if (unparsed.share.count) {
        options->share_file = unparsed.share.items[0];
        options->share = unparsed.share.items[1];
    }
    options->groups = orch_allocated(calloc(unparsed.groups.count + 1, sizeof(gid_t)));
    for (size_t i = 0; i < unparsed.groups.count; i++)
        options->groups[options->group_count++] = (gid_t)number_of(unparsed.groups.items[i]);
    /* With room for a terminal's. */
    options->mounts = orch_allocated(calloc(unparsed.mounts.count / 3 + 1, sizeof(Mount)));
    for (size_t i = 0; i < unparsed.mounts.count; i += 3)
        options->mounts[options->mount_count++] =
            mount_of(unparsed.mounts.items[i], unparsed.mounts.items[i + 1], unparsed.mounts.items[i + 2]);
}
