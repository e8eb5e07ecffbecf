/* Words for what a node lacks, for who has it instead, and for what would fix it. */
#include "scheduler/obstacles.h"

#include <inttypes.h>

#include "model/cluster/disk_trouble.h"
#include "model/fit/device.h"
#include "model/fit/device_rule.h"
#include "orch/driver.h"
#include "scheduler/explain_volumes.h"

enum {
    MOST_UNITS_NAMED = 16
};

typedef struct {
    EvalPass *pass;
    const PlacementClass *placement_class;
    const NodeEntry *entry;
    const Node *node;
    const Usage *usage;
    bool detailed;
    Obstacles found;
} Survey;

/* Takes over `kind`. Returns the obstacle if its details are wanted. */
static Obstacle *add(Survey *survey, Lasting lasting, double miss, char *kind)
{
    vec_push(&survey->found, (Obstacle){lasting, kind, .miss = miss});
    return survey->detailed ? &vec_last(&survey->found) : NULL;
}

static void describe(Obstacle *obstacle, char *detail, char *advice)
{
    obstacle->detail = detail;
    obstacle->advice = advice;
}

static void check_availability(Survey *survey)
{
    const Node *node = survey->node;
    Obstacle *down =
        node->status == NODE_READY ? NULL : add(survey, LASTS_UNTIL_AVAILABLE, 0, xstrdup("the node is down"));
    if (down)
        describe(down, xasprintf("it has been down since %s", time_format(node->status_time_s * SECOND).text),
                 xasprintf("Start the agent on node %s.", node->name));
    Obstacle *barred = node->eligibility == NODE_ELIGIBLE
                           ? NULL
                           : add(survey, LASTS_UNTIL_AVAILABLE, 0, xstrdup("the node is ineligible"));
    if (barred && node->drain)
        describe(barred, xstrdup("it is being drained"),
                 xasprintf("Run `orch node drain -disable %.8s`.", ID_TEXT(node->id)));
    else if (barred)
        describe(barred, xstrdup("it is ineligible"),
                 xasprintf("Run `orch node eligibility -enable %.8s`.", ID_TEXT(node->id)));
}

static void check_disk(Survey *survey)
{
    const char *trouble = node_disk_trouble(survey->node);
    Obstacle *unwritable =
        trouble ? add(survey, LASTS_UNTIL_AVAILABLE, 0, xstrdup("the node's disk is full or takes no writes")) : NULL;
    if (unwritable)
        describe(unwritable, xstrdup(trouble),
                 xasprintf("Free or repair the disk of node %s; it then takes work by itself.", survey->node->name));
}

/* A failed probe is the likeliest cause of whatever a node lacks for good. */
static char *probe_advice(const Node *node, char *otherwise)
{
    VEC_EACH (probe, &node->probes) {
        if (text_is_empty(probe->error))
            continue;
        AUTO_FREE char *advice = otherwise;
        AUTO_FREE char *override = text_is_empty(probe->override)
                                       ? xstrdup("")
                                       : xasprintf("; the client setting %s overrides it", probe->override);
        otherwise = xasprintf("%s On node %s the %s probe failed (%s)%s.", advice, node->name, probe->name,
                              probe->error, override);
    }
    return otherwise;
}

static char *describe_fact(const Comparison *comparison, const Node *node)
{
    IdText room;
    Target fact = comparison->left.is_fact ? comparison->left : comparison->right;
    const char *value = target_value(fact, node, &room);
    if (!fact.is_fact)
        return xstrdup("the constraint compares two fixed texts; a node's fact is written \"${attr.NAME}\"");
    return value ? xasprintf("its %s is \"%s\"", fact.text, value) : xasprintf("it has no %s", fact.text);
}

/* Another of the node's drivers may have said that it could run those tasks. */
static char *driver_advice(const Node *node, const char *name)
{
    char *advice = xasprintf("Get the %s driver working on a node; `orch plugin list` there says what it lacks.", name);
    VEC_EACH (other, &node->drivers) {
        AUTO_FREE char *key = xasprintf("driver.%s." ORCH_CAN_SERVE, other->name);
        AUTO_STRINGS Strings names = strings_split(string_map_get(&other->attributes, key), ',');
        if (!other->healthy || !strings_contain(&names, name))
            continue;
        AUTO_FREE char *first = advice;
        return xasprintf(
            "%s Or have the %s driver run its tasks: on node %s, set serves = [\"%s\"] in the config of plugin \"%s\".",
            first, other->name, node->name, name, other->name);
    }
    return advice;
}

static void describe_need(Obstacle *obstacle, const Need *need, const Node *node)
{
    const NodeDriver *driver = need->kind == NEED_DRIVER ? records_find(&node->drivers, need->name) : NULL;
    switch (need->kind) {
    case NEED_DATACENTER:
        describe(obstacle, xasprintf("it is in datacenter %s", node->datacenter),
                 xasprintf("Add \"%s\" to the job's datacenters, or start a client in one of them.", node->datacenter));
        break;
    case NEED_POOL:
        describe(obstacle, xasprintf("it is in node pool %s", node->pool),
                 xasprintf("Change the job's node_pool, or start a client with node_pool = \"%s\".", need->name));
        break;
    case NEED_CONSTRAINT:
    case NEED_PROPERTY:
        describe(obstacle, describe_fact(&need->comparison, node),
                 xasprintf("Relax the constraint %s, or add a node that meets it.", need->label));
        break;
    case NEED_DRIVER:
        describe(obstacle,
                 driver ? xasprintf("its %s driver is unavailable: %s", need->name,
                                    text_or(driver->description, "it gave no reason"))
                        : xasprintf("it has not enabled the %s driver", need->name),
                 driver_advice(node, need->name));
        break;
    case NEED_VOLUME: /* see check_volumes */
        break;
    case NEED_NETWORK_MODE:
        describe(obstacle, xasprintf("it cannot make a %s network", need->name),
                 xstrdup("Run a client as root, with a network plugin that offers the mode and with what that needs; "
                         "`orch plugin list` there shows its plugins."));
        break;
    case NEED_HOST_NETWORK:
        describe(obstacle, xasprintf("it has no address on host network %s", need->name),
                 probe_advice(node, text_equal(need->name, DEFAULT_HOST_NETWORK)
                                        ? xstrdup("Set network_interface on a client.")
                                        : xasprintf("Give a client a host_network \"%s\".", need->name)));
        break;
    case NEED_VERSION:
        describe(obstacle,
                 xasprintf("it runs orch %s, which knows cluster version %" PRId64 ", and the job needs %" PRId64,
                           text_or(string_map_get(&node->attributes, "orch.version"), "of an older release"),
                           node_cluster_version(node), need->version),
                 xasprintf("Upgrade orch on node %s.", node->name));
        break;
    }
}

static void check_needs(Survey *survey)
{
    const Needs *needs = &survey->placement_class->needs;
    if (class_suits(survey->placement_class, survey->entry))
        return;
    VEC_EACH (need, &needs->all) {
        if (need.kind == NEED_VOLUME || need_is_met(needs, &need, survey->node))
            continue;
        bool is_constraint = need.kind == NEED_CONSTRAINT || need.kind == NEED_PROPERTY;
        Obstacle *obstacle = add(survey, LASTS_FOR_GOOD, 1,
                                 xasprintf(is_constraint ? "the constraint %s is not met" : "it needs %s", need.label));
        if (obstacle)
            describe_need(obstacle, &need, survey->node);
    }
}

static void check_volumes(Survey *survey, GroupPass *group)
{
    int64_t number = 0;
    VolumeObjection own = pass_waiting_volume_objection(survey->pass, group, survey->entry, &number);
    const VolumeRequest *busy = group_busy_volume(group->group, survey->node, &survey->usage->writers);
    VEC_EACH (request, &group->group->volumes) {
        VolumeObjection objection = {
            request->per_alloc ? VOLUME_SUITS : node_volume_fault(survey->node, request, group->job->namespace_name),
            .request = request};
        if (!objection.fault && own.request == request)
            objection = own;
        if (!objection.fault && busy == request)
            objection.fault = VOLUME_IN_USE;
        if (objection.fault)
            vec_push(&survey->found, volume_obstacle(survey->pass, survey->entry, objection, number, survey->detailed));
    }
}

/* For anything that is counted. `setting` is its key in the job file. */
static void check_quantity(Survey *survey, const char *what, const char *unit, const char *setting, int64_t wanted,
                           int64_t free, int64_t most)
{
    if (wanted <= free)
        return;
    free = MAX(free, 0);
    bool ever = wanted <= most;
    int64_t lacking = wanted - (ever ? free : most);
    char *kind = xasprintf(ever ? "too little %s is free for its %" PRId64 "%s"
                                : "the node has too little %s for its %" PRId64 "%s, even when empty",
                           what, wanted, unit);
    Obstacle *obstacle = add(survey, ever ? LASTS_UNTIL_ROOM : LASTS_FOR_GOOD, (double)lacking / (double)wanted, kind);
    if (!obstacle)
        return;
    obstacle->detail =
        xasprintf("it is %" PRId64 "%s of %s short (%" PRId64 " needed, %" PRId64 " free of %" PRId64 ")", lacking,
                  unit, what, wanted, free, most);
    AUTO_FREE char *lower = (ever ? free : most) > 0
                                ? xasprintf(", or lower %s to %" PRId64 " in all", setting, ever ? free : most)
                                : xstrdup("");
    obstacle->advice =
        ever ? xasprintf("Free %" PRId64 "%s of %s on node %s%s.", lacking, unit, what, survey->node->name, lower)
             : probe_advice(survey->node,
                            xasprintf("Add a node with %" PRId64 "%s of %s%s.", wanted, unit, what, lower));
}

static int64_t free_cores(const Node *node, const Ints *taken)
{
    int64_t count = 0;
    VEC_EACH (id, &node->cores)
        count += !ints_contain(&node->reserved_cores, id) && !ints_contain(taken, id);
    return count;
}

static void check_amounts(Survey *survey)
{
    const Node *node = survey->node;
    Amounts wanted = demand_amounts(&survey->placement_class->demand, node), most = survey->entry->capacity,
            used = survey->usage->amounts;
    check_quantity(survey, "cpu", " MHz", "cpu", wanted.cpu_mhz, most.cpu_mhz - used.cpu_mhz, most.cpu_mhz);
    check_quantity(survey, "memory", " MB", "memory", wanted.memory_mb, most.memory_mb - used.memory_mb,
                   most.memory_mb);
    if (!node_disk_trouble(node))
        check_quantity(survey, "disk", " MB", "ephemeral_disk's size", wanted.disk_mb, most.disk_mb - used.disk_mb,
                       most.disk_mb);
    if (survey->placement_class->demand.cores)
        check_quantity(survey, "reservable CPU", " cores", "cores", survey->placement_class->demand.cores,
                       free_cores(node, &survey->usage->cores), free_cores(node, &(Ints){0}));
}

static const Alloc *port_holder(const Survey *survey, const Port *wanted)
{
    VEC_EACH (alloc, &survey->entry->allocs) {
        VEC_EACH (port, &alloc_assignment(alloc)->ports) {
            int64_t key = port_key(port);
            if (alloc_holds_room(alloc) && !port_is_free(wanted, survey->node, &(Ints){&key, 1, 1},
                                                         survey->placement_class->demand.ports_by_address))
                return alloc;
        }
    }
    return NULL;
}

static void check_static_port(Survey *survey, const Port *port)
{
    if (!port->value ||
        port_is_free(port, survey->node, &survey->usage->ports, survey->placement_class->demand.ports_by_address))
        return;
    const Alloc *holder = port_is_free(port, survey->node, &(Ints){0}, true) ? port_holder(survey, port) : NULL;
    Obstacle *obstacle =
        add(survey, holder ? LASTS_UNTIL_ROOM : LASTS_FOR_GOOD, 0.5,
            xasprintf("port %" PRId64 " is %s", port->value, holder ? "in use" : "among the node's reserved_ports"));
    if (obstacle && holder && !scheduler_discloses(survey->pass->plan_context->scheduler, holder->job->namespace_name))
        describe(obstacle, xasprintf("its port %" PRId64 " is held by a job of another namespace", port->value),
                 xasprintf("Make port \"%s\" dynamic.", port->label));
    else if (obstacle && holder)
        describe(obstacle,
                 xasprintf("its port %" PRId64 " is held by allocation %.8s of job \"%s\" in namespace \"%s\"",
                           port->value, ID_TEXT(holder->id), holder->job->id, holder->job->namespace_name),
                 xasprintf("Stop job \"%s\", or make port \"%s\" dynamic.", holder->job->id, port->label));
    else if (obstacle)
        describe(obstacle, xasprintf("it reserves port %" PRId64, port->value),
                 xasprintf("Choose another number for port \"%s\", or take it out of the client's reserved_ports.",
                           port->label));
}

static void describe_absent_device(Obstacle *obstacle, const DeviceRequest *request, const Node *node)
{
    AUTO_STRINGS Strings names = {0};
    VEC_EACH (device, &node->devices)
        vec_push(&names, xasprintf("%s/%s/%s", device->vendor, device->type, device->name));
    AUTO_FREE char *list = strings_join(&names, ", ");
    describe(obstacle, names.count ? xasprintf("its devices are %s", list) : xstrdup("it has no devices"),
             probe_advice(node, xasprintf("Add a node with a device %s. A GPU needs a spec in one of the client's CDI "
                                          "folders, such as /etc/cdi.",
                                          request->name)));
}

static void check_device_constraint(Survey *survey, const DeviceRequest *request, const DeviceOffer *offer)
{
    const Constraint *unmet = offer->unmet;
    const NodeDevice *device = offer->device;
    AUTO_FREE char *label =
        xasprintf("%s %s %s", text_or_empty(unmet->left), unmet->operand, text_or_empty(unmet->right));
    Obstacle *obstacle = add(survey, LASTS_FOR_GOOD, 1,
                             xasprintf("too few units of device %s meet the constraint %s", request->name, label));
    if (!obstacle)
        return;
    const char *target = text_after(unmet->left, "${") ? unmet->left : text_or_empty(unmet->right);
    AUTO_STRINGS Strings values = {0};
    for (int64_t unit = 0; unit < MIN(device->count, MOST_UNITS_NAMED); unit++) {
        const char *value = device_target_value(target, device, unit);
        if (value && !strings_contain(&values, value))
            strings_add(&values, value);
    }
    AUTO_FREE char *list = strings_join(&values, ", ");
    describe(obstacle,
             xasprintf("its %s/%s/%s has %s%s%s%s", device->vendor, device->type, device->name,
                       values.count ? "" : "no ", target, values.count ? " = " : "", list),
             xasprintf("Relax the constraint %s, or add a node whose devices meet it.", label));
}

static void check_device_health(Survey *survey, const DeviceRequest *request, const DeviceOffer *offer)
{
    Obstacle *obstacle =
        add(survey, LASTS_UNTIL_AVAILABLE, 0.5, xasprintf("too few units of device %s are healthy", request->name));
    if (obstacle)
        describe(
            obstacle,
            xasprintf("%" PRId64 " of its %" PRId64 " units of device %s are healthy; %s is not: %s", offer->healthy,
                      offer->suitable, request->name,
                      text_or_empty(device_target_value("${device.ids}", offer->device, offer->unhealthy_unit)),
                      device_unit_problem(offer->device, offer->unhealthy_unit)),
            xasprintf("Repair the units that `orch node status %.8s` shows as unhealthy.", ID_TEXT(survey->node->id)));
}

static void check_device(Survey *survey, const DeviceRequest *request)
{
    DeviceOffer offer = device_best_offer(request, survey->node, &survey->usage->units);
    AUTO_FREE char *what = xasprintf("device %s", request->name);
    Obstacle *absent = offer.device ? NULL : add(survey, LASTS_FOR_GOOD, 1, xasprintf("it needs %s", what));
    if (absent)
        describe_absent_device(absent, request, survey->node);
    if (!offer.device)
        return;
    if (offer.unmet && offer.device->count >= request->count)
        check_device_constraint(survey, request, &offer);
    else if (offer.healthy < request->count && offer.suitable >= request->count)
        check_device_health(survey, request, &offer);
    else
        check_quantity(survey, what, " units", "its count", request->count, offer.free, offer.healthy);
}

static void check_devices(Survey *survey, unsigned ever)
{
    size_t before = survey->found.count;
    VEC_EACH (task, &survey->placement_class->group->tasks) {
        VEC_EACH (request, &task->resources->devices)
            check_device(survey, request);
    }
    Obstacle *together = survey->found.count > before
                             ? NULL
                             : add(survey, ever & SHORT_OF_DEVICES ? LASTS_FOR_GOOD : LASTS_UNTIL_ROOM, 0.5,
                                   xstrdup("too few devices are free for all of its tasks together"));
    if (together)
        describe(together, xstrdup("it has too few free devices for all the tasks"),
                 xstrdup("Free some devices, or ask for fewer."));
}

static void check_picks(Survey *survey)
{
    const Node *node = survey->node;
    const Demand *demand = &survey->placement_class->demand;
    unsigned now = demand_shortage(demand, node, survey->usage), ever = demand_shortage(demand, node, &(Usage){0});
    size_t found_before = survey->found.count;
    VEC_EACH (wish, &demand->ports)
        check_static_port(survey, wish.port);
    Obstacle *twice = ever & SHORT_OF_STATIC_PORT && survey->found.count == found_before
                          ? add(survey, LASTS_FOR_GOOD, 0.5, xstrdup("two of its static ports would be the same port"))
                          : NULL;
    if (twice)
        describe(twice, xstrdup("two of the group's host networks have the same address there"),
                 xstrdup("Give those ports different numbers."));
    Obstacle *ports = now & SHORT_OF_DYNAMIC_PORTS
                          ? add(survey, ever & SHORT_OF_DYNAMIC_PORTS ? LASTS_FOR_GOOD : LASTS_UNTIL_ROOM, 0.5,
                                xstrdup("too few dynamic ports are free"))
                          : NULL;
    if (ports)
        describe(ports,
                 xasprintf("its dynamic ports, %" PRId64 " to %" PRId64 ", are used up", node->min_dynamic_port,
                           node->max_dynamic_port),
                 xstrdup("Widen a client's min_dynamic_port and max_dynamic_port."));
    if (now & SHORT_OF_DEVICES)
        check_devices(survey, ever);
    Obstacle *crowded = now & SHORT_OF_ALLOCS
                            ? add(survey, LASTS_UNTIL_ROOM, 0.1,
                                  xstrdup("the node runs as many allocations as its node_max_allocs allows"))
                            : NULL;
    if (crowded)
        describe(crowded, xasprintf("it runs its limit of %" PRId64 " allocations", node->max_allocs),
                 xstrdup("Raise a client's node_max_allocs."));
}

static void check_other_work(Survey *survey, GroupPass *group, bool is_home)
{
    const char *label =
        is_home ? NULL : spread_counts_objection(pass_spread_counts(survey->pass, group), survey->entry);
    Obstacle *sibling = label
                            ? add(survey, LASTS_UNTIL_ROOM, 1,
                                  xasprintf("the constraint %s rules it out, given where the job runs already", label))
                            : NULL;
    if (sibling)
        describe(sibling, xasprintf("the job has as many there as %s allows", label),
                 xasprintf("Add a node that %s allows, or lower the count.", label));

    PlanContext *plan_context = survey->pass->plan_context;
    Obstacle *held =
        !is_home && node_is_denied(plan_context, group->placement_class, survey->entry)
            ? add(survey, LASTS_UNTIL_ROOM, 0.01, xstrdup("the node's room is held for work that has waited longer"))
            : NULL;
    if (held && !scheduler_discloses(plan_context->scheduler, plan_context->scheduler->reservation.job->namespace_name))
        describe(held, xstrdup("its room is held for a job of another namespace"),
                 xstrdup("Wait until that has started, or give this job a higher priority."));
    else if (held)
        describe(held, xasprintf("its room is held for job \"%s\"", plan_context->scheduler->reservation.job->id),
                 xasprintf("Wait until job \"%s\" has started, or give this job a higher priority.",
                           plan_context->scheduler->reservation.job->id));
}

Obstacles obstacles_on(EvalPass *pass, GroupPass *group, const NodeEntry *node, const Alloc *previous, bool detailed)
{
    AUTO_USAGE Usage without_previous = {0};
    Survey survey = {pass, pass_class(pass, group), node, node->node, &node->usage, .detailed = detailed};
    bool is_home = previous && alloc_holds_room(previous) && id_equal(previous->node_id, node->id);
    if (is_home) {
        without_previous = usage_copy(&node->usage);
        usage_release(&without_previous, previous);
        survey.usage = &without_previous;
    }
    check_availability(&survey);
    check_disk(&survey);
    check_needs(&survey);
    check_volumes(&survey, group);
    check_amounts(&survey);
    check_picks(&survey);
    check_other_work(&survey, group, is_home);
    return survey.found;
}

void obstacles_free(Obstacles *obstacles)
{
    VEC_EACH (obstacle, obstacles) {
        free(obstacle.kind);
        free(obstacle.detail);
        free(obstacle.advice);
    }
    vec_free(obstacles);
}
