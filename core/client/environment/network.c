/* Makes an allocation's own network namespace, and has a network plugin attach it. */
#include "client/environment/network.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/net_namespace.h"
#include "plugin/host/export.h"
#include "plugin/interfaces/network.h"

const Network *group_network(const Group *group)
{
    return group->networks.count ? group->networks.items[0] : NULL;
}

static const char *mode_of(const Alloc *alloc)
{
    const Network *network = group_network(alloc_group(alloc));
    return text_or(network ? network->mode : NULL, "host");
}

static bool needs_plugin(const char *mode)
{
    return !text_equal(mode, "host") && !text_equal(mode, "none");
}

/* By the latest probes. NULL if no plugin offers it. */
static Plugin *find_provider(const Client *client, const char *mode)
{
    Plugin *best = NULL;
    VEC_EACH (plugin, &client->registry->plugins) {
        const Hosted *hosted = hosting_find(client->hosting, plugin->name);
        bool offers = hosted && hosted->plugin == plugin && strings_contain(&hosted->facts.network_modes, mode);
        if (offers && (!best || plugin_overrides(plugin, best)))
            best = plugin;
    }
    return best;
}

bool network_awaits_probe(const Client *client, const Alloc *alloc)
{
    if (!needs_plugin(mode_of(alloc)))
        return false;
    VEC_EACH (plugin, &client->registry->plugins) {
        const Hosted *hosted = hosting_find(client->hosting, plugin->name);
        if (hosted && !hosted->probed && plugin_serves(plugin, &network_interface) && !plugin_trouble(plugin))
            return true;
    }
    return false;
}

NetworkPlace network_place_new(const Client *client, const Alloc *alloc)
{
    NetworkPlace place = {client->config, record_ref(client->node), .alloc = record_ref(alloc)};
    if (alloc && !needs_plugin(mode_of(alloc)))
        return place;
    place.provider = alloc ? find_provider(client, mode_of(alloc)) : NULL;
    VEC_EACH (plugin, &client->registry->plugins)
        if (plugin_serves(plugin, &network_interface))
            vec_push(&place.plugins, plugin_borrow(plugin));
    return place;
}

/* This never unloads a plugin while the client runs: hosting keeps one that is retired until nobody has it borrowed. */
void network_place_free(NetworkPlace *place)
{
    record_unref(place->node);
    record_unref(place->alloc);
    VEC_EACH (plugin, &place->plugins)
        plugin_free(plugin);
    vec_free(&place->plugins);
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

/* An OrchAttachment, and what it points to. */
typedef struct {
    OrchAttachment table;
    IdText id;
    OrchPortMapping *mappings;
    const OrchPortMapping **ports;
    OrchValue *args;
} Attachment;

static void attachment_free(Attachment *attachment)
{
    free(attachment->mappings);
    free(attachment->ports);
    free(attachment->args);
}
#define AUTO_ATTACHMENT CLEANUP(attachment_free)

static OrchValue *plugin_args(const NetworkPlace *place)
{
    const Cni *given = group_network(alloc_group(place->alloc))->cni;
    Environment environment = {.node = place->node, .region = place->config->region};
    AUTO_VALUE Value *args = value_new(VALUE_MAP);
    if (given) {
        VEC_EACH (pair, &given->args) {
            AUTO_FREE char *value = place->node ? environment_expand(&environment, pair.value) : xstrdup(pair.value);
            value_set(args, pair.key, value_string(text_or_empty(value)));
        }
    }
    return value_export(args);
}

static void attachment_init(Attachment *attachment, const NetworkPlace *place, const char *path)
{
    const Assignment *assignment = alloc_assignment(place->alloc);
    size_t count = assignment->ports.count;
    attachment->mappings = xcalloc(count + 1, sizeof *attachment->mappings);
    attachment->ports = xcalloc(count + 1, sizeof(OrchPortMapping *));
    for (size_t i = 0; i < count; i++) {
        const AssignedPort *port = assignment->ports.items[i];
        attachment->mappings[i] =
            (OrchPortMapping){sizeof(OrchPortMapping), text_or_empty(port->address), (int32_t)port->value,
                              (int32_t)(port->to > 0 ? port->to : port->value)};
        attachment->ports[i] = &attachment->mappings[i];
    }
    attachment->id = id_format(place->alloc->id);
    attachment->args = plugin_args(place);
    attachment->table = (OrchAttachment){.size = sizeof attachment->table,
                                         .id = attachment->id.text,
                                         .mode = mode_of(place->alloc),
                                         .namespace_path = net_namespace_exists(path) ? path : NULL,
                                         .ports = attachment->ports,
                                         .args = attachment->args};
}

static Error *no_plugin_for(const char *mode)
{
    return error_new(ERROR_UNAVAILABLE, "no plugin of this node offers the network mode \"%s\"; see `orch plugin list`",
                     mode);
}

/* A link beside a namespace, whose target is the name of the plugin that attached it. By the time that it is detached,
 * another plugin may serve its mode. */
static char *owner_link_of(const char *path)
{
    return xasprintf("%s.plugin", path);
}

static Error *note_owner(const char *path, const Plugin *plugin)
{
    AUTO_FREE char *owner_link = owner_link_of(path);
    TRY(path_remove(owner_link));
    return symlink(plugin->name, owner_link) == 0 ? NULL : error_system(errno, "cannot make %s", owner_link);
}

/* Asks the plugin that attached the namespace or, if that is not known, every plugin. Returns the first error. */
static Error *detach(const NetworkPlace *place, Call *call, const char *path, const OrchAttachment *attachment)
{
    AUTO_FREE char *owner_link = owner_link_of(path);
    char owner[NAME_MAX + 1] = "";
    if (readlink(owner_link, owner, sizeof owner - 1) > 0) {
        VEC_EACH (plugin, &place->plugins)
            if (text_equal(plugin->name, owner))
                return network_detach(plugin, call, attachment);
        return error_new(ERROR_UNAVAILABLE, "the plugin %s, which attached it, does not run; see `orch plugin list`",
                         owner);
    }
    Error *first = place->plugins.count == 0 && attachment->mode ? no_plugin_for(attachment->mode) : NULL;
    VEC_EACH (plugin, &place->plugins) {
        AUTO_ERROR Error *error = network_detach(plugin, call, attachment);
        first = first ?: TAKE(error);
    }
    return first;
}

/* Takes the error of the plugins. The namespace goes even after one, since a plugin may go on failing. */
static Error *remove_namespace(const char *path, const Call *call, Error *of_plugins)
{
    AUTO_ERROR Error *error = of_plugins;
    if (call->cancelled)
        return error_new(ERROR_CANCELED, "cancelled");
    AUTO_FREE char *owner_link = owner_link_of(path);
    TRY(path_remove(owner_link));
    TRY(net_namespace_remove(path));
    return TAKE(error);
}

Error *network_down(const NetworkPlace *place, Call *call)
{
    AUTO_FREE char *path = network_namespace_path(&place->config->client, place->alloc);
    if (!path || access(path, F_OK) != 0)
        return NULL;
    AUTO_ATTACHMENT Attachment attachment = {0};
    attachment_init(&attachment, place, path);
    bool is_attached = needs_plugin(mode_of(place->alloc));
    return remove_namespace(path, call, is_attached ? detach(place, call, path, &attachment.table) : NULL);
}

Error *network_down_by_id(const NetworkPlace *place, Id alloc_id, Call *call)
{
    AUTO_FREE char *path = namespace_path(&place->config->client, alloc_id);
    IdText id = id_format(alloc_id);
    const OrchAttachment attachment = {sizeof attachment, id.text, .namespace_path = path,
                                       .ports = (const OrchPortMapping *[]){NULL}};
    /* A plain file is left from before a reboot, or is a copy, whose rules are its original's. */
    return remove_namespace(path, call, net_namespace_exists(path) ? detach(place, call, path, &attachment) : NULL);
}

Error *network_up(const NetworkPlace *place, Call *call, bool was_ready, char **address)
{
    TRY(write_resolv_conf(place));
    AUTO_FREE char *path = network_namespace_path(&place->config->client, place->alloc);
    if (!path || (was_ready && net_namespace_exists(path)))
        return NULL;
    const char *mode = mode_of(place->alloc);
    if (needs_plugin(mode) && !place->provider)
        return no_plugin_for(mode);
    /* What a crash or a reboot has left. If that matters, the rest fails and says why. */
    error_free(network_down(place, call));
    TRY(net_namespace_make(path));
    if (!place->provider)
        return NULL;
    TRY(note_owner(path, place->provider));
    AUTO_ATTACHMENT Attachment attachment = {0};
    attachment_init(&attachment, place, path);
    return network_attach(place->provider, call, &attachment.table, address);
}
