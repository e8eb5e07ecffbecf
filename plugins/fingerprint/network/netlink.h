/* The host's interfaces, addresses and default routes, as the kernel gives them over netlink. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ALTERNATIVE_NAMES_BYTES = 256
};

typedef struct {
    uint32_t index;
    char name[IF_NAMESIZE];
    char alternative_names[ALTERNATIVE_NAMES_BYTES]; /* with a space after each */
    char mac[3 * 20];
    bool up, running;
    uint32_t master; /* the index of the bridge that it is a port of, or 0 */
    bool is_veth;
    bool is_internal; /* a bridge that leads only to containers, or nowhere */
    /* Of its best default route for IPv4 and for IPv6, plus 1; 0 if it has none. */
    uint64_t route_cost[2];
} Interface;

typedef struct {
    const Interface *interface;
    char label[IF_NAMESIZE]; /* an alias such as eth0:1, or "" */
    bool is_v6;
    uint8_t bytes[16];
    bool is_loopback, is_link_local;
    bool is_passing; /* deprecated, temporary or secondary */
} Address;

typedef struct {
    Interface *interfaces;
    size_t interface_count;
    Address *addresses; /* without those that cannot be bound yet, or ever */
    size_t address_count;
} Links;

/* Returns 0 or an errno. Free the result either way. */
int links_read(Links *links);
void links_free(Links *links);

/* A descriptor that has a message whenever an interface, address or route changes; or -1 and errno. */
int links_subscribe(void);
