/* Counts what is taken on a node, and picks free cores. */
#include "model/fit/usage.h"

#include <inttypes.h>

#include "model/fit/device.h"
#include "model/fit/volumes.h"

enum {
    NUMBERS_MOVED_PER_EFFORT = 32,
    DEVICE_RULE_EFFORT = 8,
    VOLUME_EFFORT = 4
};

/* These two take ascending lists, and move each number of the first once at most. */
static void add_all(Ints *numbers, const Ints *more)
{
    size_t end = numbers->count;
    vec_reserve(numbers, end + more->count);
    for (size_t left = more->count; left > 0; left--) {
        size_t at = ints_first_not_below(&(Ints){numbers->items, end, end}, more->items[left - 1]);
        memmove(numbers->items + at + left, numbers->items + at, (end - at) * sizeof(int64_t));
        numbers->items[at + left - 1] = more->items[left - 1];
        end = at;
    }
    numbers->count += more->count;
}

static void remove_all(Ints *numbers, const Ints *fewer)
{
    size_t kept = 0, read = 0;
    for (size_t each = 0; each <= fewer->count && read < numbers->count; each++) {
        Ints rest = {numbers->items + read, numbers->count - read, 0};
        size_t run = each < fewer->count ? ints_first_not_below(&rest, fewer->items[each]) : rest.count;
        bool found = run < rest.count && rest.items[run] == fewer->items[each];
        if (kept < read)
            memmove(numbers->items + kept, rest.items, run * sizeof(int64_t));
        kept += run;
        read += run + found;
    }
    numbers->count = kept;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* Leaves `picks` empty. */
static void count_picks(Ints *taken, Ints *picks, int64_t sign)
{
    vec_sort(picks, compare_numbers);
    if (picks->count)
        (sign > 0 ? add_all : remove_all)(taken, picks);
    picks->count = 0;
}

static void count(Usage *usage, const Alloc *alloc, int64_t sign)
{
    Amounts amounts = alloc_amounts(alloc);
    usage->amounts.cpu_mhz += sign * amounts.cpu_mhz;
    usage->amounts.memory_mb += sign * amounts.memory_mb;
    usage->amounts.disk_mb += sign * amounts.disk_mb;
    usage->allocs += sign;
    if (!alloc->assignment)
        return;
    AUTO_VEC Ints picks = {0};
    VEC_EACH (port, &alloc->assignment->ports)
        vec_push(&picks, port_key(port));
    count_picks(&usage->ports, &picks, sign);
    VEC_EACH (cores, &alloc->assignment->cores)
        VEC_EACH (id, &cores->ids)
            vec_push(&picks, id);
    count_picks(&usage->cores, &picks, sign);
    VEC_EACH (device, &alloc->assignment->devices)
        for (size_t at = 0; at < device->units.count; at++)
            vec_push(&picks, assigned_unit_key(device, at));
    count_picks(&usage->units, &picks, sign);
    VEC_EACH (assigned, &alloc->assignment->volumes)
        if (assigned->use != VOLUME_USE_READ)
            vec_push(&picks, volume_writer_key(assigned->volume->id, assigned->use));
    count_picks(&usage->writers, &picks, sign);
}

void usage_claim(Usage *usage, const Alloc *alloc)
{
    count(usage, alloc, 1);
}

void usage_release(Usage *usage, const Alloc *alloc)
{
    count(usage, alloc, -1);
}

int64_t usage_effort(const Usage *usage)
{
    return (int64_t)(usage->ports.count + usage->cores.count + usage->units.count + usage->writers.count) /
           NUMBERS_MOVED_PER_EFFORT;
}

static Ints ints_copy(const Ints *numbers)
{
    size_t size = numbers->count * sizeof(int64_t);
    return (Ints){size ? xmemdup(numbers->items, size) : NULL, numbers->count, numbers->count};
}

Usage usage_copy(const Usage *usage)
{
    return (Usage){usage->amounts,           usage->allocs,
                   ints_copy(&usage->ports), ints_copy(&usage->cores),
                   ints_copy(&usage->units), ints_copy(&usage->writers)};
}

void usage_free(Usage *usage)
{
    free(usage->ports.items);
    free(usage->cores.items);
    free(usage->units.items);
    free(usage->writers.items);
    *usage = (Usage){0};
}

Demand demand_of(const Group *group, bool ports_by_address)
{
    Demand demand = {.group = group, .amounts = group_amounts(group, 0), .ports = group_ports(group), ports_by_address};
    demand.picks = demand.ports.count;
    VEC_EACH (request, &group->volumes)
        demand.picks = demand.picks || volume_request_use(request) != VOLUME_USE_READ;
    VEC_EACH (task, &group->tasks) {
        demand.cores += task->resources->cores;
        VEC_EACH (request, &task->resources->devices) {
            demand.device_rules += 1 + (int64_t)(request->constraints.count + request->affinities.count);
            VEC_EACH (affinity, &request->affinities)
                demand.device_weight += llabs(affinity->weight);
        }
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
    PortShortage ports = ports_pick(&demand->ports, node, &usage->ports, demand->ports_by_address, random, out);
    unsigned shortage = (ports.lacks_static ? SHORT_OF_STATIC_PORT : 0U) |
                        (ports.lacks_dynamic ? SHORT_OF_DYNAMIC_PORTS : 0U) | pick_cores(demand, node, usage, out);
    shortage |= group_busy_volume(demand->group, node, &usage->writers) ? SHORT_OF_VOLUME : 0U;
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

int64_t demand_effort(const Demand *demand, const Node *node, const Usage *usage)
{
    int64_t effort = ports_effort(&demand->ports, node, &usage->ports) + (int64_t)demand->group->tasks.count;
    effort += usage->writers.count ? VOLUME_EFFORT * (int64_t)demand->group->volumes.count : 0;
    effort += demand->cores ? (int64_t)node->cores.count : 0;
    for (size_t at = 0; demand->device_rules && at < node->devices.count; at++)
        effort += demand->device_rules * (DEVICE_RULE_EFFORT + node->devices.items[at]->count);
    return effort;
}

double demand_device_affinity(const Demand *demand, const Node *node, const Usage *usage)
{
    return devices_liking(demand->group, node, &usage->units) / (double)demand->device_weight;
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

unsigned alloc_shortage(const Alloc *alloc, const Node *node, const Usage *usage, bool ports_by_address)
{
    unsigned shortage = room_shortage(alloc_amounts(alloc), node, usage);
    const Assignment *assignment = alloc_assignment(alloc);
    VEC_EACH (port, &assignment->ports)
        shortage |= assigned_port_is_free(port, node, &usage->ports, ports_by_address) ? 0U : SHORT_OF_STATIC_PORT;
    VEC_EACH (cores, &assignment->cores)
        VEC_EACH (id, &cores->ids)
            shortage |= core_is_free(id, node, usage) ? 0U : SHORT_OF_CORES;
    VEC_EACH (device, &assignment->devices)
        for (size_t at = 0; at < device->units.count; at++)
            shortage |= assigned_unit_is_free(device, at, &usage->units) ? 0U : SHORT_OF_DEVICES;
    VEC_EACH (assigned, &assignment->volumes)
        shortage |= volume_is_free(assigned->volume->id, assigned->use, &usage->writers) ? 0U : SHORT_OF_VOLUME;
    return shortage;
}

const char *shortage_name(unsigned shortages)
{
    static const char *const names[] = {"cpu",
                                        "memory",
                                        "disk",
                                        "cores",
                                        "network: static port in use",
                                        "network: no dynamic port left",
                                        "devices",
                                        "node_max_allocs",
                                        "host volume in use"};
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
