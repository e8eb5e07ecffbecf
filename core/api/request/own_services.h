/* The agents themselves as services, under the names that Nomad and Consul register: for DNS and Consul's catalog. They
 * are in the default namespace, and are made when they are asked for. */
#pragma once

#include "api/request/route.h"
#include "model/cluster/registration.h"

#define SERVER_SERVICE "nomad"
#define CLIENT_SERVICE "nomad-client"
#define CONSUL_SERVICE "consul"
#define NODE_ADDRESS_ATTRIBUTE "unique.network.ip-address"

typedef struct {
    VEC(Node *) nodes; /* stand-ins for the servers that are no clients */
    Registrations instances;
} OwnServers;

OwnServers own_servers_list(Server *server, const AgentConfig *config);
/* The stand-in of this name, or NULL. */
Node *own_servers_called(const OwnServers *servers, const char *name);
void own_servers_free(OwnServers *servers);
#define AUTO_OWN_SERVERS CLEANUP(own_servers_free)

/* A new record, or NULL if the node has no address. */
Registration *own_client_instance(const Node *node);
/* The host that a node advertises, or "". Nobody dials a client, so its API may well be on loopback: then this is the
 * address of its tasks. The caller frees it. */
char *own_node_address(const Node *node);
