/* Makes the network namespace of an allocation or of one run, and has a network plugin attach it. */
#include "client/environment/network.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/net_namespace.h"
#include "orch/util/etc.h"
#include "plugin/host/export.h"
#include "plugin/interfaces/network.h"

const Network *group_network(const Group *group)
{
    return group->networks.count ? group->networks.items[0] : NULL;
}

const char *network_mode_of(const Alloc *alloc)
{
    const Network *network = group_network(alloc_group(alloc));
    return text_or(network ? network->mode : NULL, "host");
}

static const char *mode_at(const NetworkPlace *place)
{
    return place->own ? place->own->mode : network_mode_of(place->alloc);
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

bool network_is_offered(const Client *client, const char *mode)
{
    return !needs_plugin(mode) || find_provider(client, mode);
}

bool network_awaits_probe(const Client *client, const char *mode)
{
    if (!needs_plugin(mode))
        return false;
    VEC_EACH (plugin, &client->registry->plugins) {
        const Hosted *hosted = hosting_find(client->hosting, plugin->name);
        if (hosted && !hosted->probed && plugin_serves(plugin, &network_interface) && !plugin_trouble(plugin))
            return true;
    }
    return false;
}

NetworkPlace network_place_new(const Client *client, const Alloc *alloc, const TaskNetwork *own)
{
    NetworkPlace place = {client->config, record_ref(client->node), record_ref(alloc),
                          .own = own ? record_copy(own) : NULL};
    if (alloc && !needs_plugin(mode_at(&place)))
        return place;
    place.provider = alloc ? find_provider(client, mode_at(&place)) : NULL;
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
    record_unref(place->own);
    VEC_EACH (plugin, &place->plugins)
        plugin_free(plugin);
    vec_free(&place->plugins);
}

static char *namespace_path(const ClientConfig *config, Id id)
{
    return xasprintf("%s/" NAMESPACES_FOLDER "/%s", config->state_dir, ID_TEXT(id));
}

char *network_namespace_path(const ClientConfig *config, const Alloc *alloc)
{
    return text_equal(network_mode_of(alloc), "host") ? NULL : namespace_path(config, alloc->id);
}

char *network_own_namespace_path(const ClientConfig *config, const TaskNetwork *own)
{
    return namespace_path(config, own->id);
}

static char *namespace_path_at(const NetworkPlace *place)
{
    const ClientConfig *config = &place->config->client;
    return place->own ? network_own_namespace_path(config, place->own) : network_namespace_path(config, place->alloc);
}

static const Dns *dns_of(const Alloc *alloc)
{
    const Network *network = group_network(alloc_group(alloc));
    return network ? network->dns : NULL;
}

static char *resolv_conf_path(const ClientConfig *config, Id alloc_id)
{
    return xasprintf("%s/%s/resolv.conf", config->alloc_dir, ID_TEXT(alloc_id));
}

char *network_resolv_conf_path(const ClientConfig *config, const Stored *stored)
{
    return dns_of(stored->alloc) || stored->progress->network_has_dns ? resolv_conf_path(config, stored->alloc->id)
                                                                      : NULL;
}

static char *resolv_conf_beside(const char *namespace_file)
{
    return xasprintf("%s.resolv.conf", namespace_file);
}

char *network_own_resolv_conf_path(const ClientConfig *config, const Alloc *alloc, const TaskNetwork *own)
{
    AUTO_FREE char *path = network_own_namespace_path(config, own);
    return dns_of(alloc) || own->has_dns ? resolv_conf_beside(path) : NULL;
}

/* An item may hold several words, as "ndots:2 rotate" does, or come to none. */
static OrchValue *resolver_list(const NetworkPlace *place, const Strings *of_job, const char *of_network)
{
    Environment environment = {.node = place->node, .region = place->config->region};
    AUTO_FREE char *joined = of_job ? strings_join(of_job, " ") : NULL;
    AUTO_FREE char *text = joined ? environment_expand(&environment, joined) : xstrdup(of_network);
    AUTO_STRINGS Strings words = strings_split(text, ' ');
    AUTO_VALUE Value *list = value_new(VALUE_LIST);
    VEC_EACH (word, &words)
        if (*word)
            value_append(list, value_string(word));
    return value_export(list);
}

bool network_gives_dns(const OrchAttached *attached)
{
    return *attached->dns_servers || *attached->dns_searches || *attached->dns_options;
}

/* By the job's `dns` block, or else by what the network gives. */
static Error *write_resolv_conf(const NetworkPlace *place, Call *call, const OrchAttached *attached)
{
    const Dns *dns = dns_of(place->alloc);
    if (!dns && !network_gives_dns(attached))
        return NULL;
    AUTO_FREE OrchValue *servers = resolver_list(place, dns ? &dns->servers : NULL, attached->dns_servers);
    AUTO_FREE OrchValue *searches = resolver_list(place, dns ? &dns->searches : NULL, attached->dns_searches);
    AUTO_FREE OrchValue *options = resolver_list(place, dns ? &dns->options : NULL, attached->dns_options);
    AUTO_FREE char *text = NULL, *namespace_file = namespace_path_at(place);
    AUTO_FREE char *path =
        place->own ? resolv_conf_beside(namespace_file) : resolv_conf_path(&place->config->client, place->alloc->id);
    TRY(call_result(call, orch_resolv_conf_text(&call->table, NULL, servers, searches, options, &text)));
    return file_replace(path, text, strlen(text), 0644, WRITE_ATOMIC);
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
    const Cni *given = place->own ? NULL : group_network(alloc_group(place->alloc))->cni;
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
    size_t count = place->own ? place->own->ports.count : assignment->ports.count;
    attachment->mappings = xcalloc(count + 1, sizeof *attachment->mappings);
    attachment->ports = xcalloc(count + 1, sizeof(OrchPortMapping *));
    for (size_t i = 0; i < count; i++) {
        const AssignedPort *port = place->own ? place->own->ports.items[i] : assignment->ports.items[i];
        attachment->mappings[i] =
            (OrchPortMapping){sizeof(OrchPortMapping), text_or_empty(port->address), (int32_t)port->value,
                              (int32_t)(port->to > 0 ? port->to : port->value)};
        attachment->ports[i] = &attachment->mappings[i];
    }
    attachment->id = id_format(place->own ? place->own->id : place->alloc->id);
    attachment->args = plugin_args(place);
    attachment->table = (OrchAttachment){.size = sizeof attachment->table,
                                         .id = attachment->id.text,
                                         .mode = mode_at(place),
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
    AUTO_FREE char *owner_link = owner_link_of(path), *resolv_conf = resolv_conf_beside(path);
    TRY(path_remove(owner_link));
    TRY(path_remove(resolv_conf));
    TRY(net_namespace_remove(path));
    return TAKE(error);
}

Error *network_down(const NetworkPlace *place, Call *call)
{
    AUTO_FREE char *path = namespace_path_at(place);
    if (!path || access(path, F_OK) != 0)
        return NULL;
    AUTO_ATTACHMENT Attachment attachment = {0};
    attachment_init(&attachment, place, path);
    bool is_attached = needs_plugin(mode_at(place));
    return remove_namespace(path, call, is_attached ? detach(place, call, path, &attachment.table) : NULL);
}

Error *network_down_by_id(const NetworkPlace *place, Id id, Call *call)
{
    AUTO_FREE char *path = namespace_path(&place->config->client, id);
    IdText name = id_format(id);
    const OrchAttachment attachment = {sizeof attachment, name.text, .namespace_path = path,
                                       .ports = (const OrchPortMapping *[]){NULL}};
    /* A plain file is left from before a reboot, or is a copy, whose rules are its original's. */
    return remove_namespace(path, call, net_namespace_exists(path) ? detach(place, call, path, &attachment) : NULL);
}

static Error *make_namespace(const NetworkPlace *place, Call *call, const char *path, OrchAttached *attached)
{
    const char *mode = mode_at(place);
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
    return network_attach(place->provider, call, &attachment.table, attached);
}

Error *network_up(const NetworkPlace *place, Call *call, bool was_ready, OrchAttached *attached)
{
    AUTO_FREE char *path = namespace_path_at(place);
    if (path && !(was_ready && net_namespace_exists(path)))
        TRY(make_namespace(place, call, path, attached));
    return write_resolv_conf(place, call, attached);
}
