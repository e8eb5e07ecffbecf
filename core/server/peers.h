/* The other servers that this one has heard of. Each greets each a few times a second, and so learns who is alive,
 * which cluster each is in, and of further servers. */
#pragma once

#include "server/autopilot.h"
#include "server/keyring.h"
#include "server/server.h"

/* Sent both ways. */
typedef struct {
    Record record;
    Member *member;
    char *region;
    int64_t cluster; /* 0 while it awaits one */
    int64_t expected;
    Strings known;     /* the addresses of the servers that it hears from */
    int64_t key_count; /* in its keyring */
    Buf keyring;       /* only for a server of the same cluster that lacks some of the keys */
    Ids key_ids;       /* those of its keyring; a server of cluster version 1 sends none */
    Ids removed_keys;  /* from the leader: to be deleted from each keyring */
    int64_t steady_ns; /* from the leader: the cluster's time */
    char *http_address;
    char *consul_address; /* empty unless it answers Consul's API */
} Hello;
extern const Type hello_type;

bool hello_has_keys(const Hello *hello, const Keyring *keyring);

typedef struct Peers Peers;

typedef struct {
    Peers *peers;
    char *address;
    Hello *hello; /* its last, or NULL */
    bool alive, tried;
    int64_t steady_ns, silent_ns; /* by a clock that stops while this server does */
    struct RpcClient *rpc;
    struct RpcCall *call;
    struct Tunnel *tunnel; /* once a request has been passed to it, and while it is alive */
    char *complaint;
} Peer;
typedef VEC(Peer *) PeerList;

/* Calls `changed` after each round of greetings, and when there is news. */
Peers *peers_start(Server *server, void (*changed)(Server *server));
void peers_stop(Peers *peers);

const PeerList *peers_all(const Peers *peers);
const Member *peers_self(Peers *peers);
/* Whether each address of retry_join has been asked once. */
bool peers_have_searched(const Peers *peers);
/* Greets everyone now, as after a change that they should hear of. */
void peers_greet_all(Peers *peers);
/* Takes the address of a server's Raft port, and later tells whether a server answered there. `done` owns the error. */
void peers_join(Peers *peers, const char *address, void (*done)(void *context, Error *error), void *context);
