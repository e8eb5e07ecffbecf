/* The network fingerprinter: chooses the addresses on which tasks' ports are opened, and says why. */
#include <arpa/inet.h>

#include "fingerprint/network/netlink.h"
#include "fingerprint/network/watch.h"
#include "orch/util/probe.h"

#define OVERRIDE "client.network_interface"
enum {
    DEFAULT_SPEED_MBITS = 1000
};

/* What the operator asks of one network's address. The last two may be NULL. */
typedef struct {
    const char *network, *setting, *interface, *cidr;
} Wish;

static bool is_called(const Interface *interface, const char *name)
{
    return strcmp(interface->name, name) == 0 || orch_has_word(interface->alternative_names, " ", name);
}

static bool is_on(const Address *address, const char *name)
{
    return is_called(address->interface, name) || strcmp(address->label, name) == 0;
}

static bool is_in_cidr(const Address *address, const char *cidr)
{
    char text[INET6_ADDRSTRLEN];
    uint8_t network[sizeof address->bytes];
    int64_t bits;
    size_t length = strcspn(cidr, "/");
    snprintf(text, sizeof text, "%.*s", (int)length, cidr);
    if (!cidr[length] || !orch_parse_number(cidr + length + 1, &bits) || bits > (address->is_v6 ? 128 : 32) ||
        inet_pton(address->is_v6 ? AF_INET6 : AF_INET, text, network) != 1)
        return false;
    for (int bit = 0; bit < bits; bit++)
        if ((address->bytes[bit / 8] ^ network[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static uint64_t route_cost(const Address *address)
{
    return address->interface->route_cost[address->is_v6];
}

/* Other nodes cannot reach a loopback address or a bridge of containers, so those are used only on request. */
static bool suits(const Address *address, const Wish *wish)
{
    if (!wish->interface && !wish->cidr)
        return !address->is_loopback && address->interface->up &&
               (!address->interface->is_internal || route_cost(address));
    return (!wish->interface || is_on(address, wish->interface)) && (!wish->cidr || is_in_cidr(address, wish->cidr));
}

/* Higher is better. The merits are in falling order of weight. */
static unsigned merit(const Address *address, const char *preferred_family)
{
    const Interface *interface = address->interface;
    const bool merits[] = {
        interface->up,
        !address->is_link_local,
        !address->is_loopback,
        route_cost(address) || (preferred_family && (interface->route_cost[0] || interface->route_cost[1])),
        interface->running,
        !is_called(interface, "lo"), /* whose other addresses are often shared by many hosts */
        address->is_v6 == (preferred_family && strcmp(preferred_family, "ipv6") == 0),
        !address->label[0],
        !address->is_passing,
    };
    unsigned score = 0;
    for (size_t at = 0; at < ORCH_COUNT_OF(merits); at++)
        score = 2 * score + merits[at];
    return score;
}

static bool has_better_route(const Address *address, const Address *other)
{
    return route_cost(address) && (!route_cost(other) || route_cost(address) < route_cost(other));
}

static const Address *choose(const OrchHost *host, const Links *links, const Wish *wish)
{
    const char *family = orch_get_string(host->node_settings, "preferred_address_family");
    const Address *best = NULL;
    for (size_t at = 0; at < links->address_count; at++) {
        const Address *address = &links->addresses[at];
        if (!suits(address, wish))
            continue;
        if (!best || merit(address, family) > merit(best, family) ||
            (merit(address, family) == merit(best, family) && has_better_route(address, best)))
            best = address;
    }
    return best;
}

static const char *why_chosen(const Address *address, const Wish *wish)
{
    if (wish->interface || wish->cidr)
        return wish->setting;
    if (address->is_link_local)
        return "netlink: a link-local address, for want of any other";
    if (address->interface->route_cost[0] || address->interface->route_cost[1])
        return "netlink: the interface of the default route";
    return "netlink: the best usable address, for want of a default route";
}

static int64_t find_speed(const OrchProber *prober, const Interface *interface, bool reports)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", interface->name);
    int64_t mbits = orch_get_int(prober->host->node_settings, "network_speed");
    OrchOrigin origin = mbits ? ORCH_OVERRIDDEN : ORCH_PROBED;
    /* Virtual and wireless links give 0, -1 or an error, and some drivers give -1 as 32 unsigned bits. */
    if (!mbits &&
        (!orch_probe_number(prober, ORCH_FILE_UNRELIABLE, path, &mbits) || mbits == 0 || mbits >= INT32_MAX)) {
        mbits = DEFAULT_SPEED_MBITS;
        origin = ORCH_ESTIMATED;
    }
    if (reports)
        orch_attribute_int(prober->facts, "network.speed", mbits, origin,
                           origin == ORCH_PROBED      ? path
                           : origin == ORCH_ESTIMATED ? "the link gives no speed"
                                                      : "client.network_speed");
    return mbits;
}

/* Returns whether there is such an address. */
static bool report(const OrchProber *prober, const Links *links, const Wish *wish)
{
    const Address *best = choose(prober->host, links, wish);
    if (!best)
        return false;
    char ip[INET6_ADDRSTRLEN];
    inet_ntop(best->is_v6 ? AF_INET6 : AF_INET, best->bytes, ip, sizeof ip);
    bool is_default = strcmp(wish->network, "default") == 0;
    OrchAddress address = {
        .size = sizeof address,
        .network = wish->network,
        .device = best->interface->name,
        .address = ip,
        .mac = best->interface->mac,
        .speed_mbits = find_speed(prober, best->interface, is_default),
        .origin = wish->interface || wish->cidr ? ORCH_OVERRIDDEN : ORCH_PROBED,
        .source = why_chosen(best, wish),
    };
    prober->facts->address(prober->facts, &address);
    if (is_default)
        prober->facts->attribute(prober->facts, "unique.network.ip-address", ip, address.origin, address.source);
    if (!best->interface->up)
        orch_warn(prober->facts, "%s is on %s, which is down", ip, best->interface->name);
    else if (best->is_link_local && address.origin == ORCH_PROBED)
        orch_warn(prober->facts, "%s is link-local, so only hosts on the link of %s can reach tasks", ip,
                  best->interface->name);
    return true;
}

enum {
    NAMES_BYTES = ORCH_MESSAGE_MAX / 2
};

static void add_name(char names[NAMES_BYTES], const char *name)
{
    size_t length = strlen(names);
    if (*name && !orch_has_word(names, ", ", name))
        snprintf(names + length, NAMES_BYTES - length, "%s%s", length ? ", " : "", name);
}

static bool fail_without_address(OrchCall *call, const Links *links, const char *wanted)
{
    char names[NAMES_BYTES] = "";
    for (size_t at = 0; at < links->interface_count; at++) {
        if (wanted && is_called(&links->interfaces[at], wanted))
            return orch_fail_for_now(call, ORCH_NOT_FOUND, "%s, which " OVERRIDE " names, has no address yet", wanted);
        add_name(names, links->interfaces[at].name);
    }
    for (size_t at = 0; at < links->address_count; at++)
        add_name(names, links->addresses[at].label);
    if (!wanted)
        return orch_fail_for_now(
            call, ORCH_NOT_FOUND,
            "no interface has an address that another host could reach; give one an address, or set " OVERRIDE
            " to one of: %s",
            names);
    return orch_fail_for_now(call, ORCH_NOT_FOUND, OVERRIDE " is \"%s\", but the interfaces are: %s", wanted, names);
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    /* It listens before it looks, so that no change falls between the two. */
    Watch *watch = self;
    OrchProber prober = {watch->host, facts};
    int cause = watch_start(watch);
    if (cause)
        orch_warn(facts, "netlink does not report changes (%s), so they are noticed only at the next probe",
                  strerror(cause));
    __attribute__((cleanup(links_free))) Links links;
    cause = links_read(&links);
    if (cause)
        return orch_fail_for_now(call, ORCH_FAILED, "netlink does not list the interfaces: %s", strerror(cause));

    const OrchValue *settings = prober.host->node_settings;
    const char *interface = orch_get_string(settings, "network_interface");
    bool found = false, redefined = false;
    ORCH_EACH (network, orch_get(settings, "host_network")) {
        Wish wish = {orch_get_string(network, "name"), "client.host_network", orch_get_string(network, "interface"),
                     orch_get_string(network, "cidr")};
        bool is_default = strcmp(wish.network, "default") == 0;
        if (is_default && !wish.interface && !wish.cidr)
            continue; /* It only reserves ports. */
        bool reported = report(&prober, &links, &wish);
        if (!reported)
            orch_warn(facts, "no address suits the host_network \"%s\"", wish.network);
        if (is_default) {
            redefined = true;
            found = reported;
        }
    }
    if (redefined)
        return found || orch_fail_for_now(call, ORCH_NOT_FOUND, "no address suits client.host_network \"default\"");
    return report(&prober, &links, &(Wish){"default", OVERRIDE, interface, NULL}) ||
           fail_without_address(call, &links, interface);
}

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)settings;
    Watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return orch_fail(call, ORCH_FAILED, "out of memory");
    watch->host = host;
    *self = watch;
    return true;
}

static void destroy(void *self)
{
    watch_stop(self);
    free(self);
}

static const void *find_interface(const char *id)
{
    static const OrchFingerprint table = {.size = sizeof table, .probe = probe};
    return strcmp(id, ORCH_FINGERPRINT) == 0 ? &table : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "network",
    .version = PLUGIN_VERSION,
    .summary = "Finds the addresses on which tasks' ports are opened.",
    .create = create,
    .destroy = destroy,
    .interface = find_interface,
};
