/* Looks a socket up by its two addresses. One that its process has closed lingers with uid 0 and inode 0, and must not
 * pass for root's. */
#include "base/os/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"

/* IPv4 addresses are mapped. */
static struct in6_addr ipv6_of(const SocketAddress *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address->v4.sin_addr.s_addr}};
}

static void store_ip(uint32_t ip[4], const SocketAddress *address, bool as_ipv4)
{
    struct in6_addr full = ipv6_of(address);
    memcpy(ip, &full.s6_addr32[as_ipv4 ? 3 : 0], as_ipv4 ? sizeof *ip : sizeof full);
}

static bool is_ipv4(const SocketAddress *address)
{
    struct in6_addr full = ipv6_of(address);
    return IN6_IS_ADDR_V4MAPPED(&full);
}

bool socket_owner_ask(int diag_fd, const SocketAddress *local, const SocketAddress *peer, SocketOwner *owner)
{
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } request = {{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                 {.sdiag_family = is_ipv4(peer) ? AF_INET : AF_INET6,
                  .sdiag_protocol = IPPROTO_TCP,
                  .id = {.idiag_sport = htons((uint16_t)address_port(peer)),
                         .idiag_dport = htons((uint16_t)address_port(local)),
                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    store_ip(request.body.id.idiag_src, peer, is_ipv4(peer));
    store_ip(request.body.id.idiag_dst, local, is_ipv4(peer));
    union {
        struct nlmsghdr head;
        char bytes[1024];
    } reply;
    /* The kernel has answered by the time that send returns. */
    if (send(diag_fd, &request, sizeof request, 0) < 0)
        return false;
    ssize_t size = recv(diag_fd, &reply, sizeof reply, MSG_DONTWAIT);
    const size_t fixed_size = NLMSG_SPACE(sizeof(struct inet_diag_msg));
    if (size < (ssize_t)fixed_size || reply.head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    const struct inet_diag_msg *found = NLMSG_DATA(&reply.head);
    /* If the connection is gone, the kernel answers with whatever listens on the peer's port. */
    if (!found->idiag_inode || found->id.idiag_dport != request.body.id.idiag_dport)
        return false;
    *owner = (SocketOwner){.uid = found->idiag_uid};
    int64_t left = size - (ssize_t)fixed_size;
    for (struct rtattr *each = (void *)(reply.bytes + fixed_size); RTA_OK(each, left); each = RTA_NEXT(each, left))
        if (each->rta_type == INET_DIAG_CGROUP_ID && RTA_PAYLOAD(each) == sizeof owner->cgroup)
            memcpy(&owner->cgroup, RTA_DATA(each), sizeof owner->cgroup);
    return true;
}

/* A kernel that lacks the module for TCP says "no such socket", so this asks about one that exists. */
int socket_owner_open(SocketOwner *self)
{
    const SocketAddress anyone = {.v4.sin_family = AF_INET};
    SocketAddress own = {.v4 = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int listener = -1;
    AUTO_ERROR Error *error = socket_listen(&own, &listener);
    int fd = error ? -1 : socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* Once it is connected to the kernel, no process can send it an answer. */
    const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    if (fd < 0 || (!connect(fd, (const void *)&kernel, sizeof kernel) && socket_owner_ask(fd, &anyone, &own, self)))
        return fd;
    close(fd);
    return -1;
}

static void add_as_in_proc(Buf *out, const SocketAddress *address, bool as_ipv4)
{
    uint32_t ip[4];
    store_ip(ip, address, as_ipv4);
    for (int word = 0; word < (as_ipv4 ? 1 : 4); word++)
        buf_printf(out, "%08X", ip[word]);
    buf_printf(out, ":%04X ", (unsigned)address_port(address));
}

static bool search_table(bool of_ipv4, const SocketAddress *local, const SocketAddress *peer, SocketOwner *owner)
{
    AUTO_BUF Buf ends = {0};
    add_as_in_proc(&ends, peer, of_ipv4);
    add_as_in_proc(&ends, local, of_ipv4);
    FILE *table = fopen(of_ipv4 ? "/proc/net/tcp" : "/proc/net/tcp6", "re");
    bool found = false;
    for (char line[256], uid[16], inode[24]; table && !found && fgets(line, sizeof line, table);) {
        const char *rest = strstr(line, ends.data);
        found = rest && sscanf(rest + ends.size, "%*s %*s %*s %*s %15s %*s %23s", uid, inode) == 2 &&
                !text_equal(inode, "0");
        if (found)
            *owner = (SocketOwner){.uid = (uid_t)strtoul(uid, NULL, 10)};
    }
    if (table)
        fclose(table);
    return found;
}

bool socket_owner_search(const SocketAddress *local, const SocketAddress *peer, SocketOwner *owner)
{
    return (is_ipv4(peer) && search_table(true, local, peer, owner)) || search_table(false, local, peer, owner);
}
