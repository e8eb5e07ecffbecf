/* The network fingerprinter: the address for tasks' ports, found through netlink. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "fingerprint/probe.h"

enum {
    DEFAULT_SPEED_MBITS = 1000,
    NETLINK_BUFFER_BYTES = 32768,
};

typedef struct {
    uint32_t interface, metric;
} Route;

static int on_route_attribute(const struct nlattr *attribute, void *context)
{
    Route *route = context;
    if (mnl_attr_get_type(attribute) == RTA_OIF)
        route->interface = mnl_attr_get_u32(attribute);
    else if (mnl_attr_get_type(attribute) == RTA_PRIORITY)
        route->metric = mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

static int on_route(const struct nlmsghdr *message, void *context)
{
    Route *best = context, route = {0};
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    if (header->rtm_dst_len == 0 && header->rtm_table == RT_TABLE_MAIN && header->rtm_type == RTN_UNICAST)
        mnl_attr_parse(message, sizeof *header, on_route_attribute, &route);
    if (route.interface && (!best->interface || route.metric < best->metric))
        *best = route;
    return MNL_CB_OK;
}

/* The index of the interface of the default route, or 0. */
static uint32_t default_route(unsigned char family)
{
    _Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER_BYTES];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = RTM_GETROUTE;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    ((struct rtmsg *)mnl_nlmsg_put_extra_header(request, sizeof(struct rtmsg)))->rtm_family = family;
    Route best = {0};
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (!socket)
        return 0;
    ssize_t size = mnl_socket_sendto(socket, request, request->nlmsg_len);
    while (size > 0 && (size = mnl_socket_recvfrom(socket, buffer, sizeof buffer)) > 0)
        size = mnl_cb_run(buffer, (size_t)size, 0, 0, on_route, &best);
    mnl_socket_close(socket);
    return best.interface;
}

static const void *ip_of(const struct ifaddrs *entry)
{
    const void *address = entry->ifa_addr;
    if (!address || (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6))
        return NULL;
    return entry->ifa_addr->sa_family == AF_INET ? (const void *)&((const struct sockaddr_in *)address)->sin_addr
                                                 : (const void *)&((const struct sockaddr_in6 *)address)->sin6_addr;
}

/* Higher is better. */
static int rank(const struct ifaddrs *entry, uint32_t routed, bool prefer_v6)
{
    const uint8_t *bytes = ip_of(entry);
    bool is_v6 = entry->ifa_addr->sa_family == AF_INET6;
    bool link_local = is_v6 ? bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80 : bytes[0] == 169 && bytes[1] == 254;
    const bool merits[] = {(entry->ifa_flags & IFF_UP) != 0,
                           !(entry->ifa_flags & IFF_LOOPBACK),
                           !link_local,
                           routed && if_nametoindex(entry->ifa_name) == routed,
                           (entry->ifa_flags & IFF_RUNNING) != 0,
                           is_v6 == prefer_v6};
    int score = 0;
    for (size_t i = 0; i < sizeof merits / sizeof *merits; i++)
        score = 2 * score + merits[i];
    return score;
}

static bool is_in_cidr(const struct ifaddrs *entry, const char *cidr)
{
    char text[INET6_ADDRSTRLEN];
    uint8_t network[sizeof(struct in6_addr)];
    const uint8_t *bytes = ip_of(entry);
    size_t length = strcspn(cidr, "/");
    snprintf(text, sizeof text, "%.*s", (int)length, cidr);
    long bits = cidr[length] ? strtol(cidr + length + 1, NULL, 10) : -1;
    if (bits < 0 || bits > (entry->ifa_addr->sa_family == AF_INET ? 32 : 128) ||
        inet_pton(entry->ifa_addr->sa_family, text, network) != 1)
        return false;
    for (long bit = 0; bit < bits; bit++)
        if ((bytes[bit / 8] ^ network[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

/* Reports the best address that is on `interface` and in `cidr`, each of which may be NULL. */
static bool report(const OrchHost *host, OrchFacts *facts, const struct ifaddrs *all, const char *network,
                   const char *interface, const char *cidr)
{
    const char *family = orch_get_string(host->node_settings, "preferred_address_family");
    bool prefer_v6 = family && strcmp(family, "ipv6") == 0;
    uint32_t routed = default_route(AF_INET) ?: default_route(AF_INET6);
    const struct ifaddrs *best = NULL;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        if (ip_of(entry) && (!interface || strcmp(entry->ifa_name, interface) == 0) &&
            (!cidr || is_in_cidr(entry, cidr)) &&
            (!best || rank(entry, routed, prefer_v6) > rank(best, routed, prefer_v6)))
            best = entry;
    if (!best)
        return false;

    char ip[INET6_ADDRSTRLEN], path[PATH_MAX], mac[64] = "";
    inet_ntop(best->ifa_addr->sa_family, ip_of(best), ip, sizeof ip);
    snprintf(path, sizeof path, "/sys/class/net/%s/address", best->ifa_name);
    probe_text(host, path, "", mac, sizeof mac);
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", best->ifa_name);
    int64_t speed_mbits = orch_get_int(host->node_settings, "network_speed") ?: probe_number(host, path, "");
    bool is_default = strcmp(network, "default") == 0;
    const char *source = interface || cidr ? is_default ? "client.network_interface" : "client.host_network"
                         : routed == if_nametoindex(best->ifa_name)
                             ? "netlink: the interface of the default route"
                             : "netlink: the best address, for want of a default route";
    OrchAddress address = {sizeof address,
                           network,
                           best->ifa_name,
                           ip,
                           mac,
                           speed_mbits > 0 ? speed_mbits : DEFAULT_SPEED_MBITS,
                           interface || cidr ? ORCH_OVERRIDDEN : ORCH_PROBED,
                           source};
    facts->address(facts, &address);
    if (is_default)
        facts->attribute(facts, "unique.network.ip-address", ip, address.origin, source);
    return true;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    const OrchHost *host = self;
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return orch_fail_for_now(call, ORCH_FAILED, "netlink does not list the addresses: %s", strerror(errno));
    const char *interface = orch_get_string(host->node_settings, "network_interface");
    bool found = report(host, facts, all, "default", interface, NULL);
    ORCH_EACH (network, orch_get(host->node_settings, "host_network")) {
        const char *name = orch_get_string(network, "name");
        if (!report(host, facts, all, name, orch_get_string(network, "interface"), orch_get_string(network, "cidr")))
            orch_warn(facts, "no address suits the host_network \"%s\"", name);
    }

    char names[ORCH_MESSAGE_MAX / 2] = "";
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", names[0] ? ", " : "",
                     entry->ifa_name);
    freeifaddrs(all);
    return found || orch_fail_for_now(call, ORCH_NOT_FOUND,
                                      "no interface%s%s has an address; set client.network_interface to one of: %s",
                                      interface ? " named " : "", interface ? interface : "", names);
}

STATELESS_FINGERPRINTER("network", "Finds the addresses on which tasks' ports are opened.", probe);
