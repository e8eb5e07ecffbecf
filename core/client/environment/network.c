/* An allocation's own network namespace, which a bind mount keeps alive between its tasks and across agents. */
#include "client/environment/network.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/thread.h"
#include "client/environment/cni.h"

void network_find_modes(const ClientConfig *config, Strings *modes)
{
    if (geteuid() == 0)
        cni_find_modes(config, modes);
}

const Network *group_network(const Group *group)
{
    return group->networks.count ? group->networks.items[0] : NULL;
}

static const char *mode_of(const Alloc *alloc)
{
    const Network *network = group_network(alloc_group(alloc));
    return text_or(network ? network->mode : NULL, "host");
}

static char *namespace_path(const ClientConfig *config, Id alloc_id)
{
    return xasprintf("%s/" NAMESPACES_FOLDER "/%s", config->state_dir, ID_TEXT(alloc_id));
}

char *network_namespace_path(const ClientConfig *config, const Alloc *alloc)
{
    return text_equal(mode_of(alloc), "host") ? NULL : namespace_path(config, alloc->id);
}

char *network_resolv_conf_path(const ClientConfig *config, const Alloc *alloc)
{
    const Network *network = group_network(alloc_group(alloc));
    return network && network->dns ? xasprintf("%s/%s/resolv.conf", config->alloc_dir, ID_TEXT(alloc->id)) : NULL;
}

static void add_resolver_line(Buf *text, const Environment *environment, const char *keyword, const Strings *words,
                              bool one_each)
{
    for (size_t i = 0; i < words->count; i++) {
        AUTO_FREE char *word = environment_expand(environment, words->items[i]);
        buf_printf(text, "%s %s%s", one_each || i == 0 ? keyword : "", word,
                   one_each || i + 1 == words->count ? "\n" : "");
    }
}

static Error *write_resolv_conf(const NetworkPlace *place)
{
    AUTO_FREE char *path = network_resolv_conf_path(&place->config->client, place->alloc);
    if (!path)
        return NULL;
    const Dns *dns = group_network(alloc_group(place->alloc))->dns;
    Environment environment = {.node = place->node, .region = place->config->region};
    AUTO_BUF Buf text = {0};
    if (dns->servers.count == 0)
        TRY(file_read("/etc/resolv.conf", MEBIBYTE, &text));
    buf_add_text(&text, text.size ? "\n" : "");
    add_resolver_line(&text, &environment, "nameserver", &dns->servers, true);
    add_resolver_line(&text, &environment, "search", &dns->searches, false);
    add_resolver_line(&text, &environment, "options", &dns->options, false);
    return file_replace(path, buf_text(&text), text.size, 0644, WRITE_ATOMIC);
}

static bool is_namespace(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == NSFS_MAGIC;
}

/* The body of a thread of its own, which takes the new namespace with it when it ends. Returns an Error. */
static void *enter_new_namespace(void *path)
{
    if (unshare(CLONE_NEWNET) != 0)
        return error_system(errno, "cannot make a network namespace, which needs an agent that runs as root");
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) != 0)
        return error_system(errno, "cannot bring the loopback interface up");
    if (mount("/proc/thread-self/ns/net", path, NULL, MS_BIND, NULL) != 0)
        return error_system(errno, "cannot mount a network namespace on %s", (const char *)path);
    return NULL;
}

static Error *make_namespace(char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    TRY(folder_make(folder, 0700));
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(errno, "cannot make %s", path);
    pthread_t thread;
    void *error = NULL;
    int problem = thread_start(&thread, enter_new_namespace, path);
    if (problem)
        return error_system(problem, "cannot start a thread");
    pthread_join(thread, &error);
    return error;
}

static void add_port_mappings(Value *list, const AssignedPort *port)
{
    static const char *const protocols[] = {"tcp", "udp"};
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        Value *mapping = value_new(VALUE_MAP);
        value_set(mapping, "hostIP", value_string(text_or_empty(port->address)));
        value_set(mapping, "hostPort", value_int(port->value));
        value_set(mapping, "containerPort", value_int(port->to > 0 ? port->to : port->value));
        value_set(mapping, "protocol", value_string(protocols[i]));
        value_append(list, mapping);
    }
}

static Value *port_mappings(const Alloc *alloc)
{
    Value *list = value_new(VALUE_LIST);
    VEC_EACH (port, &alloc_assignment(alloc)->ports)
        add_port_mappings(list, port);
    return list;
}

static char *cni_args(const NetworkPlace *place)
{
    const Cni *cni = group_network(alloc_group(place->alloc))->cni;
    Environment environment = {.node = place->node, .region = place->config->region};
    Buf args = {0};
    buf_printf(&args, "IgnoreUnknown=true;NOMAD_ALLOC_ID=%s", ID_TEXT(place->alloc->id));
    if (cni) {
        VEC_EACH (pair, &cni->args) {
            AUTO_FREE char *value = place->node ? environment_expand(&environment, pair.value) : xstrdup(pair.value);
            buf_printf(&args, ";%s=%s", pair.key, value);
        }
    }
    return buf_take(&args);
}

/* Adds the namespace to its network if `address` is not NULL, and otherwise takes it out. */
static Error *run_cni(const NetworkPlace *place, Call *call, const char *path, char **address)
{
    if (text_equal(mode_of(place->alloc), "none"))
        return NULL;
    IdText id = id_format(place->alloc->id);
    AUTO_FREE char *args = cni_args(place);
    AUTO_VALUE Value *ports = port_mappings(place->alloc);
    CniAttachment attachment = {&place->config->client,
                                place->shim_path,
                                mode_of(place->alloc),
                                id.text,
                                is_namespace(path) ? path : NULL,
                                args,
                                ports};
    return address ? cni_add(&attachment, call, address) : cni_delete(&attachment, call);
}

/* Takes the error of the plugins. The namespace goes even after one, since a plugin may go on failing. */
static Error *remove_namespace(const char *path, const Call *call, Error *of_plugins)
{
    AUTO_ERROR Error *error = of_plugins;
    if (call->cancelled)
        return error_new(ERROR_CANCELED, "cancelled");
    if (is_namespace(path) && umount2(path, MNT_DETACH) != 0)
        return error_system(errno, "cannot unmount %s", path);
    TRY(path_remove(path));
    return TAKE(error);
}

Error *network_down(const NetworkPlace *place, Call *call)
{
    AUTO_FREE char *path = network_namespace_path(&place->config->client, place->alloc);
    if (!path || access(path, F_OK) != 0)
        return NULL;
    return remove_namespace(path, call, run_cni(place, call, path, NULL));
}

Error *network_down_by_id(const ClientConfig *config, const char *shim_path, Id alloc_id, Call *call)
{
    AUTO_FREE char *path = namespace_path(config, alloc_id);
    IdText id = id_format(alloc_id);
    /* portmap finds its rules by the id, but looks only if it is told of some port. */
    AUTO_VALUE Value *ports = value_new(VALUE_LIST);
    add_port_mappings(ports, &(AssignedPort){.value = 1});
    /* A plain file is left from before a reboot, or is a copy, whose rules are its original's. */
    AUTO_STRINGS Strings modes = {0};
    if (is_namespace(path))
        network_find_modes(config, &modes);
    Error *first = NULL;
    VEC_EACH (mode, &modes) {
        CniAttachment attachment = {config, shim_path, mode, id.text, path, "IgnoreUnknown=true", ports};
        AUTO_ERROR Error *error = cni_delete(&attachment, call);
        first = first ?: TAKE(error);
    }
    return remove_namespace(path, call, first);
}

Error *network_up(const NetworkPlace *place, Call *call, bool was_ready, char **address)
{
    TRY(write_resolv_conf(place));
    AUTO_FREE char *path = network_namespace_path(&place->config->client, place->alloc);
    if (!path || (was_ready && is_namespace(path)))
        return NULL;
    /* What a crash or a reboot has left. If that matters, the rest fails and says why. */
    error_free(network_down(place, call));
    TRY(make_namespace(path));
    return run_cni(place, call, path, address);
}
