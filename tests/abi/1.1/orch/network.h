/* A network plugin connects a group's network namespace to a network. Since 1.1.
 *
 * A job asks with `network { mode = "..." }`, and is placed only on a node whose plugins offer that mode. The host
 * makes the namespace, with its loopback up, has the plugin attach it, and starts the group's tasks in it. When they
 * have ended, it has the plugin detach the namespace, and removes it. The modes "host" and "none" need no plugin.
 *
 * A namespace outlives the agent, so keep what detach needs in OrchHost.data_dir. */
#pragma once

#include "orch/plugin.h"

#define ORCH_NETWORK "orch.network/1"

/* Room for an IPv4 or IPv6 address as text. */
#define ORCH_IP_MAX 48
/* Room for a list of the resolver's. */
#define ORCH_DNS_MAX 1024

/* Takes the modes of one probe, which replace those of the last. Valid, on the calling thread, until probe returns. The
 * host copies every argument. */
typedef struct OrchModes OrchModes;
struct OrchModes {
    size_t size;
    /* "KIND/NAME", where KIND is by custom the plugin's name; or "bridge". If several plugins offer a mode, one that is
     * not bundled serves it, and of those the first by name. */
    void (*offer)(OrchModes *modes, const char *mode);
    /* Something that the operator should know, though the probe could go on. */
    void (*warn)(OrchModes *modes, const char *message);
};

/* A port of the node that is to lead to a port in the namespace, for both TCP and UDP. */
typedef struct OrchPortMapping {
    size_t size;
    const char *host_address; /* "" for any. */
    int32_t host_port;
    int32_t to_port;
} OrchPortMapping;

typedef struct OrchAttachment {
    size_t size;
    const char *id;             /* The allocation's; or a run's, if its driver asked for the network. */
    const char *mode;           /* As in the job. */
    const char *namespace_path; /* A file to open for setns, or to give to nsenter. */
    const OrchPortMapping *const *ports;
    const OrchValue *args; /* A map of strings: the `args` in the `cni` block of the job's `network`. */
} OrchAttachment;

/* Comes zeroed, but for its size. */
typedef struct OrchAttached {
    size_t size;
    /* Optional: the namespace's IP address, without a prefix length, for services with address_mode = "alloc". */
    char address[ORCH_IP_MAX];
    /* Optional: the same for "alloc_ipv6". If it has addresses of both families, `address` is the IPv4 one. */
    char ipv6_address[ORCH_IP_MAX];
    /* Optional: lists, with spaces between their items, that stand in for a `dns` block that the job lacks. */
    char dns_servers[ORCH_DNS_MAX];
    char dns_searches[ORCH_DNS_MAX];
    char dns_options[ORCH_DNS_MAX];
} OrchAttached;

typedef struct OrchNetwork {
    size_t size;
    /* Called before the node registers, from time to time after that, and after OrchHost.facts_changed. While it fails,
     * the node offers none of the plugin's modes. Thread: a worker; one probe at a time. */
    bool (*probe)(void *self, OrchCall *call, OrchModes *modes);
    /* The namespace is new. However this call ends, even with a crash, detach comes before the next attach of that id.
     * Thread: a worker; calls for different ids overlap. */
    bool (*attach)(void *self, OrchCall *call, const OrchAttachment *attachment, OrchAttached *attached);
    /* Undoes all or part of an attach. It may be repeated, and succeeds if there is nothing to undo: a host that cannot
     * tell whose mode it is asks every plugin. The namespace is removed even if it fails.
     *
     * `namespace_path` is NULL if the namespace is gone, as after a reboot. `mode` is NULL, and there are no ports and
     * args, if the node has lost its record of the allocation. Thread: as for attach. */
    bool (*detach)(void *self, OrchCall *call, const OrchAttachment *attachment);
} OrchNetwork;
