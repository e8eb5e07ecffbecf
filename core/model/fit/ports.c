/* Picks a group's ports on a node. */
#include "model/fit/ports.h"

#include "base/data/hash.h"

/* A key is the number, then whether it is shared, then a digest of the address. */
enum {
    ADDRESS_BITS = 31,
    NUMBER_SHIFT = ADDRESS_BITS + 1
};
enum {
    PORTS_PER_EFFORT = 16
};
#define SHARED_BIT (INT64_C(1) << ADDRESS_BITS)

static void add_wishes(PortWishes *wishes, const Networks *networks, const char *task)
{
    VEC_EACH (network, networks) {
        VEC_EACH (port, &network->static_ports)
            vec_push(wishes, (PortWish){port, task});
        VEC_EACH (port, &network->dynamic_ports)
            vec_push(wishes, (PortWish){port, task});
    }
}

PortWishes group_ports(const Group *group)
{
    AUTO_VEC PortWishes written = {0};
    add_wishes(&written, &group->networks, NULL);
    VEC_EACH (task, &group->tasks)
        add_wishes(&written, &task->resources->networks, task->name);
    PortWishes ordered = {0};
    for (int dynamic = 0; dynamic <= 1; dynamic++)
        VEC_EACH (wish, &written)
            if ((wish.port->value == 0) == dynamic)
                vec_push(&ordered, wish);
    return ordered;
}

const NodeAddress *node_address_on(const Node *node, const char *network)
{
    network = text_or(network, DEFAULT_HOST_NETWORK);
    if (text_after(network, "${")) {
        IdText room;
        AUTO_FREE char *fact = xmemdup(network + 2, strcspn(network + 2, "}"));
        return records_find(&node->addresses, node_fact(node, fact, &room));
    }
    return records_find(&node->addresses, network);
}

static int64_t address_digest(const char *address)
{
    address = text_or_empty(address);
    return (int64_t)(hash_bytes(address, strlen(address)) % (uint64_t)SHARED_BIT);
}

int64_t port_key(const AssignedPort *port)
{
    return (int64_t)((uint64_t)port->value << NUMBER_SHIFT) | (port->shared ? SHARED_BIT : 0) |
           address_digest(port->address);
}

static bool is_one_address(const char *address)
{
    return !text_is_empty(address) && !text_equal(address, "0.0.0.0") && !text_equal(address, "::");
}

/* A port on an address that the node no longer has may be listened to on any. */
static bool is_on_another_address(int64_t key, const char *address, const Node *node)
{
    int64_t digest = key % SHARED_BIT;
    if (!is_one_address(address) || digest == address_digest(address))
        return false;
    VEC_EACH (other, &node->addresses)
        if (is_one_address(other->address) && address_digest(other->address) == digest)
            return true;
    return false;
}

/* With NULL for the address, it must be free on all. */
static bool is_free(int64_t number, bool shared, const char *address, const Node *node, const Ints *taken)
{
    size_t at = ints_first_not_below(taken, (int64_t)((uint64_t)number << NUMBER_SHIFT));
    for (; at < taken->count && taken->items[at] >> NUMBER_SHIFT == number; at++) {
        bool both_share = shared && taken->items[at] & SHARED_BIT;
        if (!both_share && !is_on_another_address(taken->items[at], address, node))
            return false;
    }
    return !ints_contain(&node->reserved_ports, number);
}

static bool is_reserved_on(const NodeAddress *address, int64_t number)
{
    return address && ints_contain(&address->reserved_ports, number);
}

bool assigned_port_is_free(const AssignedPort *port, const Node *node, const Ints *taken, bool by_address)
{
    return is_free(port->value, port->shared, by_address ? port->address : NULL, node, taken);
}

bool port_is_free(const Port *port, const Node *node, const Ints *taken, bool by_address)
{
    const NodeAddress *address = node_address_on(node, port->host_network);
    return is_free(port->value, port->ignore_collision, by_address && address ? address->address : NULL, node, taken) &&
           !is_reserved_on(address, port->value);
}

/* The first number from this one on that has no key in the list. */
static int64_t skip_taken(const Ints *taken, int64_t number)
{
    size_t at = ints_first_not_below(taken, number << NUMBER_SHIFT);
    for (; at < taken->count && taken->items[at] >> NUMBER_SHIFT <= number; at++)
        number = (taken->items[at] >> NUMBER_SHIFT) + 1;
    return number;
}

/* The same for reserved ports. They never repeat, so the end of a run is found by halving. */
static int64_t skip_reserved(const Ints *reserved, int64_t number)
{
    size_t first = ints_first_not_below(reserved, number), low = first, high = reserved->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (reserved->items[middle] == number + (int64_t)(middle - first))
            low = middle + 1;
        else
            high = middle;
    }
    return number + (int64_t)(low - first);
}

/* One round of a node's dynamic range, which serves all of an allocation's ports on one address. */
typedef struct {
    const NodeAddress *address;
    int64_t next, left;
} Sweep;
typedef VEC(Sweep) Sweeps;

static int64_t dynamic_range_size(const Node *node)
{
    return node->max_dynamic_port - node->min_dynamic_port + 1;
}

/* It starts at a random place, so that a port is not reused at once. */
static Sweep *sweep_for(Sweeps *sweeps, const Node *node, const NodeAddress *address, Random *random)
{
    VEC_EACH (sweep, sweeps)
        if (sweep.address == address)
            return &sweeps->items[sweep_at];
    int64_t size = dynamic_range_size(node);
    vec_push(sweeps, (Sweep){address, node->min_dynamic_port + random_below(random, size), size});
    return &vec_last(sweeps);
}

/* 0 if none is left. */
static int64_t pick_dynamic(Sweep *sweep, const Node *node, const Ints *taken, const Ints *picked)
{
    while (sweep->left > 0) {
        int64_t number = sweep->next;
        int64_t open = skip_reserved(&node->reserved_ports, skip_taken(picked, skip_taken(taken, number)));
        open = sweep->address ? skip_reserved(&sweep->address->reserved_ports, open) : open;
        int64_t next = MIN(MAX(open, number + 1), node->max_dynamic_port + 1);
        sweep->left -= next - number;
        sweep->next = next > node->max_dynamic_port ? node->min_dynamic_port : next;
        if (open == number)
            return number;
    }
    return 0;
}

static bool has_plenty(const PortWishes *wishes, const Node *node, const Ints *taken)
{
    size_t count = taken->count + node->reserved_ports.count + wishes->count;
    VEC_EACH (address, &node->addresses)
        count += address->reserved_ports.count;
    return (int64_t)count <= dynamic_range_size(node);
}

int64_t ports_effort(const PortWishes *wishes, const Node *node, const Ints *taken)
{
    if (!wishes->count)
        return 0;
    bool plenty = has_plenty(wishes, node, taken);
    return (int64_t)(plenty ? wishes->count / PORTS_PER_EFFORT : 4 * wishes->count + taken->count / PORTS_PER_EFFORT);
}

/* Whether a tight range suffices never depends on where the search starts. */
PortShortage ports_pick(const PortWishes *wishes, const Node *node, const Ints *taken, bool by_address, Random *random,
                        Assignment *out)
{
    PortShortage shortage = {0};
    bool plenty = has_plenty(wishes, node, taken);
    AUTO_VEC Ints picked = {0};
    AUTO_VEC Sweeps sweeps = {0};
    VEC_EACH (wish, wishes) {
        int64_t number = wish.port->value;
        /* Two host networks of the group's may be one address on this node. */
        if (number &&
            !(port_is_free(wish.port, node, taken, by_address) && port_is_free(wish.port, node, &picked, true)))
            shortage.lacks_static = true;
        bool matters_to_later_ones = wish_at + 1 < wishes->count && (!plenty || wishes->items[wish_at + 1].port->value);
        if (!out && !matters_to_later_ones && (number || plenty))
            continue;
        const NodeAddress *address = node_address_on(node, wish.port->host_network);
        if (!number)
            number =
                pick_dynamic(sweep_for(&sweeps, node, address, plenty ? random : &(Random){0}), node, taken, &picked);
        if (!number) {
            shortage.lacks_dynamic = true;
            break;
        }
        AssignedPort port = {RECORD_OF(assigned_port_type),
                             wish.port->label,
                             address ? address->address : NULL,
                             number,
                             .to = wish.port->to < 0 ? number : wish.port->to,
                             .task = (char *)wish.task,
                             .shared = wish.port->value && wish.port->ignore_collision};
        ints_insert(&picked, port_key(&port));
        if (out)
            vec_push(&out->ports, record_clone(&port));
    }
    return shortage;
}
