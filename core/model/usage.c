/* Counts what is taken on a node, and picks free ports and cores. */
#include "model/usage.h"

#include <inttypes.h>

#include "model/device.h"

static void count(Usage *usage, const Alloc *alloc, int64_t sign, void (*change)(Ints *numbers, int64_t number))
{
    Amounts amounts = alloc_amounts(alloc);
    usage->amounts.cpu_mhz += sign * amounts.cpu_mhz;
    usage->amounts.memory_mb += sign * amounts.memory_mb;
    usage->amounts.disk_mb += sign * amounts.disk_mb;
    usage->allocs += sign;
    if (!alloc->assignment)
        return;
    VEC_EACH (port, &alloc->assignment->ports)
        change(port->shared ? &usage->shared_ports : &usage->ports, port->value);
    VEC_EACH (cores, &alloc->assignment->cores)
        VEC_EACH (id, &cores->ids)
            change(&usage->cores, id);
    VEC_EACH (device, &alloc->assignment->devices)
        VEC_EACH (unit, &device->units)
            change(&usage->units, device_unit_key(device->vendor, device->type, device->name, unit));
}

void usage_claim(Usage *usage, const Alloc *alloc)
{
    count(usage, alloc, 1, ints_insert);
}

void usage_release(Usage *usage, const Alloc *alloc)
{
    count(usage, alloc, -1, ints_remove);
}

static Ints ints_copy(const Ints *numbers)
{
    size_t size = numbers->count * sizeof(int64_t);
    return (Ints){size ? xmemdup(numbers->items, size) : NULL, numbers->count, numbers->count};
}

Usage usage_copy(const Usage *usage)
{
    return (Usage){usage->amounts,           usage->allocs,
                   ints_copy(&usage->ports), ints_copy(&usage->shared_ports),
                   ints_copy(&usage->cores), ints_copy(&usage->units)};
}

void usage_free(Usage *usage)
{
    free(usage->ports.items);
    free(usage->shared_ports.items);
    free(usage->cores.items);
    free(usage->units.items);
    *usage = (Usage){0};
}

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

Demand demand_of(const Group *group)
{
    Demand demand = {.group = group, .amounts = group_amounts(group, 0), .ports = group_ports(group)};
    demand.picks = demand.ports.count;
    VEC_EACH (task, &group->tasks) {
        demand.cores += task->resources->cores;
        demand.picks = demand.picks || task->resources->cores || task->resources->devices.count;
    }
    return demand;
}

void demand_free(Demand *demand)
{
    vec_free(&demand->ports);
}

Amounts demand_amounts(const Demand *demand, const Node *node)
{
    Amounts amounts = demand->amounts;
    if (demand->cores)
        amounts.cpu_mhz = saturating_add(amounts.cpu_mhz, saturating_multiply(demand->cores, node_core_mhz(node)));
    return amounts;
}

static bool number_is_free(int64_t number, bool shared, const Node *node, const Usage *usage)
{
    return !ints_contain(&usage->ports, number) && (shared || !ints_contain(&usage->shared_ports, number)) &&
           !ints_contain(&node->reserved_ports, number);
}

static bool is_reserved_on(const NodeAddress *address, int64_t number)
{
    return address && ints_contain(&address->reserved_ports, number);
}

bool port_is_free(const Port *port, const Node *node, const Usage *usage)
{
    return number_is_free(port->value, port->ignore_collision, node, usage) &&
           !is_reserved_on(node_address_on(node, port->host_network), port->value);
}

/* Searches the node's range from a random place, so that a port is not reused at once. 0 if none is left. */
static int64_t pick_dynamic(const Node *node, const Usage *usage, const NodeAddress *address, const Ints *picked,
                            Random *random)
{
    int64_t size = node->max_dynamic_port - node->min_dynamic_port + 1, start = random_below(random, size);
    for (int64_t step = 0; step < size; step++) {
        int64_t number = node->min_dynamic_port + (start + step) % size;
        if (number_is_free(number, false, node, usage) && !is_reserved_on(address, number) &&
            !ints_contain(picked, number))
            return number;
    }
    return 0;
}

static bool has_plenty_of_ports(const Demand *demand, const Node *node, const Usage *usage)
{
    size_t taken = usage->ports.count + usage->shared_ports.count + node->reserved_ports.count + demand->ports.count;
    VEC_EACH (address, &node->addresses)
        taken += address->reserved_ports.count;
    return (int64_t)taken <= node->max_dynamic_port - node->min_dynamic_port + 1;
}

/* With `out` NULL, only tests. Whether a tight range suffices never depends on where the search starts. */
static unsigned pick_ports(const Demand *demand, const Node *node, const Usage *usage, Random *random, Assignment *out)
{
    unsigned shortage = 0;
    bool plenty = has_plenty_of_ports(demand, node, usage);
    AUTO_VEC Ints picked = {0};
    VEC_EACH (wish, &demand->ports) {
        int64_t number = wish.port->value;
        if (number && !port_is_free(wish.port, node, usage))
            shortage |= SHORT_OF_STATIC_PORT;
        if (plenty && !out)
            continue;
        const NodeAddress *address = node_address_on(node, wish.port->host_network);
        if (!number)
            number = pick_dynamic(node, usage, address, &picked, plenty ? random : &(Random){0});
        if (!number)
            return shortage | SHORT_OF_DYNAMIC_PORTS;
        ints_insert(&picked, number);
        if (out) {
            AssignedPort *port = records_add_new(&out->ports, &assigned_port_type);
            port->label = xstrdup(wish.port->label);
            port->address = xstrdup(address ? address->address : NULL);
            port->value = number;
            port->to = wish.port->to < 0 ? number : wish.port->to;
            port->task = xstrdup(wish.task);
            port->shared = wish.port->value && wish.port->ignore_collision;
        }
    }
    return shortage;
}

static bool core_is_free(int64_t id, const Node *node, const Usage *usage)
{
    return !ints_contain(&node->reserved_cores, id) && !ints_contain(&usage->cores, id);
}

static unsigned pick_cores(const Demand *demand, const Node *node, const Usage *usage, Assignment *out)
{
    size_t next = 0;
    VEC_EACH (task, &demand->group->tasks) {
        AssignedCores *cores =
            out && task->resources->cores ? records_add_new(&out->cores, &assigned_cores_type) : NULL;
        if (cores)
            cores->task = xstrdup(task->name);
        for (int64_t left = task->resources->cores; left > 0; next++) {
            if (next == node->cores.count)
                return SHORT_OF_CORES;
            if (!core_is_free(node->cores.items[next], node, usage))
                continue;
            left--;
            if (cores) {
                vec_push(&cores->ids, node->cores.items[next]);
                cores->cpu_mhz += node_core_mhz(node);
            }
        }
    }
    return 0;
}

static unsigned pick(const Demand *demand, const Node *node, const Usage *usage, Random *random, Assignment *out)
{
    unsigned shortage = pick_ports(demand, node, usage, random, out) | pick_cores(demand, node, usage, out);
    return shortage | (devices_pick(demand->group, node, &usage->units, out) ? 0U : SHORT_OF_DEVICES);
}

static unsigned room_shortage(Amounts wanted, const Node *node, const Usage *usage)
{
    bool crowded = node->max_allocs > 0 && usage->allocs >= node->max_allocs;
    return amounts_shortage(wanted, usage->amounts, node_capacity(node)) | (crowded ? SHORT_OF_ALLOCS : 0U);
}

unsigned demand_shortage(const Demand *demand, const Node *node, const Usage *usage)
{
    unsigned shortage = room_shortage(demand_amounts(demand, node), node, usage);
    return demand->picks ? shortage | pick(demand, node, usage, NULL, NULL) : shortage;
}

Assignment *demand_assign(const Demand *demand, const Node *node, const Usage *usage, Random *random)
{
    if (!demand->picks)
        return NULL;
    Assignment *assignment = record_new(&assignment_type);
    unsigned shortage = pick(demand, node, usage, random, assignment);
    assert(!shortage);
    return assignment;
}

unsigned alloc_shortage(const Alloc *alloc, const Node *node, const Usage *usage)
{
    unsigned shortage = room_shortage(alloc_amounts(alloc), node, usage);
    const Assignment *assignment = alloc_assignment(alloc);
    VEC_EACH (port, &assignment->ports)
        shortage |= number_is_free(port->value, port->shared, node, usage) ? 0U : SHORT_OF_STATIC_PORT;
    VEC_EACH (cores, &assignment->cores)
        VEC_EACH (id, &cores->ids)
            shortage |= core_is_free(id, node, usage) ? 0U : SHORT_OF_CORES;
    VEC_EACH (device, &assignment->devices)
        VEC_EACH (unit, &device->units)
            if (ints_contain(&usage->units, device_unit_key(device->vendor, device->type, device->name, unit)))
                shortage |= SHORT_OF_DEVICES;
    return shortage;
}

const char *shortage_name(unsigned shortages)
{
    static const char *const names[] = {
        "cpu",     "memory",         "disk", "cores", "network: static port in use", "network: no dynamic port left",
        "devices", "node_max_allocs"};
    assert(shortages);
    return names[__builtin_ctz(shortages)];
}

char *usage_excess(const Usage *usage, Amounts capacity)
{
    const struct {
        const char *what;
        int64_t used, most;
    } amounts[] = {
        {"MHz of CPU", usage->amounts.cpu_mhz, capacity.cpu_mhz},
        {"MB of memory", usage->amounts.memory_mb, capacity.memory_mb},
        {"MB of disk", usage->amounts.disk_mb, capacity.disk_mb},
    };
    for (size_t at = 0; at < COUNT_OF(amounts); at++)
        if (amounts[at].used > amounts[at].most)
            return xasprintf("it has shrunk to %" PRId64 " %s, and its allocations hold %" PRId64
                             "; they go on running, and it takes no more",
                             amounts[at].most, amounts[at].what, amounts[at].used);
    return NULL;
}
