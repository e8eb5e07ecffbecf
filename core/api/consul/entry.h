/* A node, or an instance on a node, in each of the forms in which Consul shows those. Field tables describe them, so a
 * filter sees what JSON does. */
#pragma once

#include "model/cluster/node.h"
#include "model/cluster/registration.h"

typedef struct {
    Record record;
    Id id;
    char *name, *address, *datacenter;
    StringMap addresses, meta;
    int64_t create_index, modify_index;
} ConsulNode;

typedef struct {
    Record record;
    int64_t passing, warning;
} ConsulWeights;

typedef struct {
    Record record;
    Registration instance; /* a copy of its bits */
    ConsulWeights *weights;
    char *kind;
    bool overrides_tags;
} ConsulService;

typedef struct {
    Record record;
    char *node, *id, *name, *notes, *output, *service_id, *service_name, *kind;
    uint8_t status;
    Strings tags;
    int64_t create_index, modify_index;
} ConsulCheck;

/* It borrows from the node and the instance, and points into itself. */
typedef struct {
    Record record;
    ConsulNode node;
    ConsulService service;
    ConsulWeights weights;
    ConsulCheck checks[2]; /* the node's, and the instance's */
    StringPair addresses[2];
    ConsulNode *shown_node;
    ConsulService *shown_service;
    ConsulCheck *check_pointers[2];
    VEC(ConsulCheck *) shown_checks;
} ConsulEntry;

/* The last two are views of a whole entry. */
extern const Type consul_node_type, consul_service_type, consul_check_type, consul_catalog_view, consul_health_view;

/* `instance` may be NULL. */
void consul_entry_fill(ConsulEntry *entry, const Node *node, const Registration *instance, bool shows_node_meta);
void consul_entry_clear(ConsulEntry *entry);
/* The part of the entry that one of those types describes. Of the checks, it is the instance's if there is one. */
const void *consul_entry_part(const ConsulEntry *entry, const Type *view);
