/* Asks the kernel for its links, routes and addresses. */
#include "fingerprint/network/netlink.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

#include "orch/util/probe.h"

enum {
    BUFFER_BYTES = 32768,
    DUMP_ATTEMPTS = 5
};

/* libmnl's own macros for these loops do not survive -Wconversion. */
#define EACH_ATTRIBUTE(attribute, start, end)                                                                          \
    for (const struct nlattr *attribute = (start);                                                                     \
         mnl_attr_ok(attribute, (int)((const char *)(end) - (const char *)attribute));                                 \
         attribute = mnl_attr_next(attribute))

static const void *end_of(const struct nlattr *attribute)
{
    return (const char *)mnl_attr_get_payload(attribute) + mnl_attr_get_payload_len(attribute);
}

/* Returns the new zeroed last item, or NULL. */
static void *append(void *array, size_t *count, size_t item_size)
{
    char *grown = reallocarray(*(void **)array, *count + 1, item_size);
    if (!grown)
        return NULL;
    *(void **)array = grown;
    return memset(grown + (*count)++ * item_size, 0, item_size);
}

static Interface *find_interface(const Links *links, uint32_t index)
{
    for (size_t at = 0; at < links->interface_count; at++)
        if (links->interfaces[at].index == index)
            return &links->interfaces[at];
    return NULL;
}

static void read_link_attribute(Interface *interface, const struct nlattr *attribute)
{
    const uint8_t *bytes = mnl_attr_get_payload(attribute);
    char *names = interface->alternative_names;
    switch (mnl_attr_get_type(attribute)) {
    case IFLA_IFNAME:
        snprintf(interface->name, sizeof interface->name, "%s", mnl_attr_get_str(attribute));
        break;
    case IFLA_ADDRESS:
        for (size_t at = 0; at < mnl_attr_get_payload_len(attribute) && at < sizeof interface->mac / 3; at++)
            snprintf(interface->mac + strlen(interface->mac), sizeof interface->mac - strlen(interface->mac), "%s%02x",
                     at ? ":" : "", bytes[at]);
        break;
    case IFLA_MASTER:
        interface->master = mnl_attr_get_u32(attribute);
        break;
    case IFLA_LINKINFO:
        EACH_ATTRIBUTE (inner, mnl_attr_get_payload(attribute), end_of(attribute)) {
            const char *kind = mnl_attr_get_type(inner) == IFLA_INFO_KIND ? mnl_attr_get_str(inner) : "";
            interface->is_internal |= strcmp(kind, "bridge") == 0;
            interface->is_veth |= strcmp(kind, "veth") == 0;
        }
        break;
    case IFLA_PROP_LIST:
        EACH_ATTRIBUTE (inner, mnl_attr_get_payload(attribute), end_of(attribute))
            if (mnl_attr_get_type(inner) == IFLA_ALT_IFNAME)
                snprintf(names + strlen(names), ALTERNATIVE_NAMES_BYTES - strlen(names), "%s ",
                         mnl_attr_get_str(inner));
        break;
    default:
        break;
    }
}

static int on_link(const struct nlmsghdr *message, void *context)
{
    Links *links = context;
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    Interface *interface = append(&links->interfaces, &links->interface_count, sizeof *interface);
    if (!interface)
        return MNL_CB_ERROR;
    interface->index = (uint32_t)header->ifi_index;
    interface->up = header->ifi_flags & IFF_UP;
    interface->running = header->ifi_flags & IFF_RUNNING;
    EACH_ATTRIBUTE (attribute, mnl_nlmsg_get_payload_offset(message, sizeof *header),
                    mnl_nlmsg_get_payload_tail(message))
        read_link_attribute(interface, attribute);
    return MNL_CB_OK;
}

static int on_route(const struct nlmsghdr *message, void *context)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    if (header->rtm_dst_len || header->rtm_table != RT_TABLE_MAIN || header->rtm_type != RTN_UNICAST ||
        (header->rtm_family != AF_INET && header->rtm_family != AF_INET6))
        return MNL_CB_OK;
    uint32_t index = 0;
    uint64_t cost = 1;
    EACH_ATTRIBUTE (attribute, mnl_nlmsg_get_payload_offset(message, sizeof *header),
                    mnl_nlmsg_get_payload_tail(message)) {
        if (mnl_attr_get_type(attribute) == RTA_OIF)
            index = mnl_attr_get_u32(attribute);
        else if (mnl_attr_get_type(attribute) == RTA_PRIORITY)
            cost += mnl_attr_get_u32(attribute);
        else if (mnl_attr_get_type(attribute) == RTA_MULTIPATH &&
                 mnl_attr_get_payload_len(attribute) >= sizeof(struct rtnexthop))
            index = (uint32_t)((const struct rtnexthop *)mnl_attr_get_payload(attribute))->rtnh_ifindex;
    }
    Interface *interface = find_interface(context, index);
    uint64_t *best = interface ? &interface->route_cost[header->rtm_family == AF_INET6] : NULL;
    if (best && (!*best || cost < *best))
        *best = cost;
    return MNL_CB_OK;
}

static int on_address(const struct nlmsghdr *message, void *context)
{
    Links *links = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    const Interface *interface = find_interface(links, header->ifa_index);
    if (!interface || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6) ||
        header->ifa_flags & (IFA_F_TENTATIVE | IFA_F_DADFAILED))
        return MNL_CB_OK;
    Address *address = append(&links->addresses, &links->address_count, sizeof *address);
    if (!address)
        return MNL_CB_ERROR;
    address->interface = interface;
    address->is_v6 = header->ifa_family == AF_INET6;
    address->is_passing = header->ifa_flags & (IFA_F_SECONDARY | IFA_F_DEPRECATED);

    /* On a point-to-point link, IFA_ADDRESS is the peer's, and IFA_LOCAL is this end's. */
    bool has_local = false;
    EACH_ATTRIBUTE (attribute, mnl_nlmsg_get_payload_offset(message, sizeof *header),
                    mnl_nlmsg_get_payload_tail(message)) {
        uint16_t type = mnl_attr_get_type(attribute), length = mnl_attr_get_payload_len(attribute);
        if ((type == IFA_LOCAL || (type == IFA_ADDRESS && !has_local)) && length <= sizeof address->bytes)
            memcpy(address->bytes, mnl_attr_get_payload(attribute), length);
        else if (type == IFA_LABEL && strcmp(mnl_attr_get_str(attribute), interface->name) != 0)
            snprintf(address->label, sizeof address->label, "%s", mnl_attr_get_str(attribute));
        has_local = has_local || type == IFA_LOCAL;
    }
    address->is_loopback = header->ifa_scope == RT_SCOPE_HOST;
    address->is_link_local =
        header->ifa_scope == RT_SCOPE_LINK || (!address->is_v6 && address->bytes[0] == 169 && address->bytes[1] == 254);
    return MNL_CB_OK;
}

/* Each dump has a socket of its own, so that one that was broken off leaves nothing behind for the next. */
static int dump(uint16_t type, size_t header_size, mnl_cb_t each, Links *links)
{
    ORCH_AUTO_FREE char *buffer = malloc(BUFFER_BYTES);
    struct mnl_socket *socket = buffer ? mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC) : NULL;
    if (!socket)
        return errno;
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    mnl_nlmsg_put_extra_header(request, header_size);
    ssize_t result = mnl_socket_sendto(socket, request, request->nlmsg_len);
    while (result > 0) {
        result = mnl_socket_recvfrom(socket, buffer, BUFFER_BYTES);
        result = result > 0 ? mnl_cb_run(buffer, (size_t)result, 0, 0, each, links) : result;
    }
    int cause = result < 0 ? errno : 0;
    mnl_socket_close(socket);
    return cause;
}

int links_read(Links *links)
{
    /* The kernel says EINTR if what it was listing changed meanwhile. */
    int cause = EINTR;
    *links = (Links){0};
    for (int attempt = 0; cause == EINTR && attempt < DUMP_ATTEMPTS; attempt++) {
        links_free(links);
        cause = dump(RTM_GETLINK, sizeof(struct ifinfomsg), on_link, links);
        cause = cause ? cause : dump(RTM_GETROUTE, sizeof(struct rtmsg), on_route, links);
        cause = cause ? cause : dump(RTM_GETADDR, sizeof(struct ifaddrmsg), on_address, links);
    }
    for (size_t at = 0; at < links->interface_count; at++) {
        Interface *bridge = links->interfaces[at].is_veth ? NULL : find_interface(links, links->interfaces[at].master);
        if (bridge)
            bridge->is_internal = false;
    }
    return cause;
}

void links_free(Links *links)
{
    free(links->interfaces);
    free(links->addresses);
    *links = (Links){0};
}

int links_subscribe(void)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                              RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}
