/* Turns a job's service and checks into what is registered and tried on this node. */
#include "client/checks/service_registration.h"

#include "base/os/net.h"

static char *expand(const ServicePlace *place, const char *text)
{
    return environment_expand(place->environment, text_or_empty(text));
}

static bool is_automatic(const char *mode)
{
    return text_equal(mode, "auto");
}

bool service_needs_task_address(const Task *task, bool may_advertise)
{
    VEC_EACH (service, &task->services) {
        if (text_equal(service->address_mode, "driver") || (may_advertise && is_automatic(service->address_mode)))
            return true;
        VEC_EACH (check, &service->checks)
            if (text_equal(check->address_mode, "driver"))
                return true;
    }
    return false;
}

char *service_key(const ServicePlace *place, const Service *service)
{
    AUTO_FREE char *name = expand(place, service->name), *port = expand(place, service->port);
    return xasprintf("%s%s-%s-%s", place->task ? "" : "group-",
                     place->task ? place->task->name : alloc_group(place->alloc)->name, name, port);
}

/* By its label or, failing that, by the number that it is mapped to. */
static const AssignedPort *find_port(const ServicePlace *place, const char *label, int64_t inside)
{
    const AssignedPort *found = NULL;
    VEC_EACH (port, &alloc_assignment(place->alloc)->ports) {
        bool is_own = place->task && text_equal(port->task, place->task->name);
        bool matches = text_equal(port->label, label) || (inside && port->to == inside);
        if (matches && (is_own || (!found && text_is_empty(port->task))))
            found = port;
    }
    return found;
}

/* Older job files map a port with the driver's port_map, a block or an attribute, and not with `to`. */
static int64_t port_inside(const ServicePlace *place, const AssignedPort *port)
{
    const Value *maps = place->task ? value_get(place->task->config, "port_map") : NULL;
    const Value *mapped = value_get(maps, port->label);
    for (size_t at = 0; !mapped && maps && maps->kind == VALUE_LIST && at < maps->list.count; at++)
        mapped = value_get(maps->list.items[at], port->label);
    int64_t number = mapped && mapped->kind == VALUE_INT ? mapped->integer : port->to;
    if (mapped && mapped->kind == VALUE_STRING) {
        AUTO_FREE char *text = expand(place, mapped->string);
        error_free(int_parse(text, &number)); /* The driver starts no task with one that is wrong. */
    }
    return number > 0 ? number : port->value;
}

/* `custom` is an address that the job gives, or empty. The mode "driver" means the task's own address, or else the
 * allocation's, or else the way in from the host. So does "auto", if the driver advertises the task's address. */
static Error *locate(const ServicePlace *place, const char *mode, const char *label, const char *custom, char **host,
                     int64_t *number)
{
    bool by_driver =
        text_equal(mode, "driver") || (is_automatic(mode) && place->advertises_task_address && text_is_empty(custom));
    const char *preferred = by_driver                        ? place->task_address
                            : text_equal(mode, "alloc_ipv6") ? place->alloc_ipv6_address
                                                             : NULL;
    const char *inner = text_or(preferred, place->alloc_address);
    bool has_network = !text_is_empty(inner);
    bool inside = text_after(mode, "alloc") || (by_driver && has_network);
    if (inside && !has_network)
        return error_new(ERROR_INVALID, "address_mode is \"%s\", but the allocation has no network of its own", mode);

    *number = 0;
    AUTO_ERROR Error *is_label = int_parse(label, number);
    const AssignedPort *port = *label ? find_port(place, label, by_driver && !inside ? *number : 0) : NULL;
    if (port)
        *number = inside ? port_inside(place, port) : port->value;
    else if (*label && (is_label || *number < 1 || *number > UINT16_MAX))
        return error_new(ERROR_INVALID, "the allocation has no port \"%s\"", label);

    IdText room;
    const char *own = inside ? inner
                      : port ? port->address
                             : node_fact(place->environment->node, "attr.unique.network.ip-address", &room);
    *host = xstrdup(text_or(custom, text_or_empty(own)));
    return NULL;
}

Error *service_describe(const ServicePlace *place, const Service *service, Registration **described)
{
    AUTO_RECORD Registration *registration = record_new(&registration_type);
    AUTO_FREE char *label = expand(place, service->port), *custom = expand(place, service->address);
    TRY(locate(place, service->address_mode, label, custom, &registration->address, &registration->port));
    registration->name = expand(place, service->name);
    if (!service_name_is_valid(registration->name))
        return error_new(ERROR_INVALID,
                         "its name comes to \"%s\", and must be at most 63 letters, digits and inner dashes",
                         registration->name);
    registration->datacenter = xstrdup(place->environment->node->datacenter);

    bool canary = place->alloc->canary;
    VEC_EACH (tag, canary && service->canary_tags.count ? &service->canary_tags : &service->tags)
        vec_push(&registration->tags, expand(place, tag));
    VEC_EACH (pair, canary && service->canary_meta.count ? &service->canary_meta : &service->meta) {
        AUTO_FREE char *key = expand(place, pair.key), *value = expand(place, pair.value);
        string_map_set(&registration->meta, key, value);
    }
    *described = TAKE(registration);
    return NULL;
}

static void expand_in_place(const ServicePlace *place, char **slot)
{
    AUTO_FREE char *given = *slot;
    *slot = environment_expand(place->environment, given);
}

Check *service_expand_check(const ServicePlace *place, const Service *service, const Check *given)
{
    const Group *group = alloc_group(place->alloc);
    Check *check = record_clone(given);
    const char *task = place->task ? place->task->name : text_or(given->task, service->task);
    if (text_is_empty(task) && text_equal(check->type, "script") && group->tasks.count == 1)
        task = group->tasks.items[0]->name;
    text_set(&check->task, task);
    text_set(&check->port, text_or(given->port, service->port));
    TYPE_EACH_FIELD (field, &check_type)
        if (field->kind == FIELD_STRING)
            expand_in_place(place, field_in(check, field));
    for (size_t at = 0; at < check->args.count; at++)
        expand_in_place(place, &check->args.items[at]);
    value_free(check->header);
    check->header = environment_expand_value(place->environment, given->header);
    return check;
}

Error *service_check_address(const ServicePlace *place, const Service *service, const Check *check, char **address)
{
    if (text_is_empty(check->port))
        return error_new(ERROR_INVALID, "neither the check nor its service names a port");
    AUTO_FREE char *custom = expand(place, text_is_empty(check->address_mode) ? service->address : NULL), *host = NULL;
    int64_t port;
    TRY(locate(place, check->address_mode, check->port, custom, &host, &port));
    *address = address_join(host, port);
    return NULL;
}
