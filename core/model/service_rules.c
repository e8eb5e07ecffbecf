/* The rules for services and their checks. */
#include <ctype.h>

#include "model/job_checker.h"

/* A number, or any name under a driver's own addresses, is not one of the job's ports. */
static void require_known_port(Checker *checker, char *const *port, const char *address_mode)
{
    if (text_is_empty(*port) || isdigit((unsigned char)**port) || strstr(*port, "${") ||
        text_equal(address_mode, "driver"))
        return;
    if (!hash_get_text(&checker->group_ports, *port) && !hash_get_text(&checker->task_ports, *port))
        refuse(checker, port, ": no network block has a port \"%s\"", *port);
}

static bool is_host_label(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || name[size] == '-')
        size++;
    return size && !name[size] && size <= 63 && name[0] != '-' && name[size - 1] != '-';
}

static void check_service(Checker *checker, const void *record)
{
    const Service *service = record;
    if (!strstr(service->name, "${") && !is_host_label(service->name))
        refuse(checker, &service->name, "must be at most 63 letters, digits and inner dashes, not \"%s\"",
               service->name);
    require_choice(checker, &service->provider, "consul, nomad");
    require_choice(checker, &service->address_mode, "auto, host, driver, alloc, alloc_ipv6");
    require_choice(checker, &service->on_update, "require_healthy, ignore_warnings, ignore");
    if (checker->task)
        require_known_port(checker, &service->port, service->address_mode);
}

static void check_check(Checker *checker, const void *record)
{
    const Check *check = record;
    if (require_text(checker, &check->type))
        require_choice(checker, &check->type, "http, tcp, grpc, script");
    if (text_equal(check->type, "http"))
        require_text(checker, &check->path);
    if (text_equal(check->type, "script"))
        require_text(checker, &check->command);
    require_range(checker, &check->interval_ns, SECOND, INT64_MAX);
    require_range(checker, &check->timeout_ns, SECOND, INT64_MAX);
    require_choice(checker, &check->initial_status, "passing, warning, critical");
    require_choice(checker, &check->address_mode, "host, driver, alloc, alloc_ipv6");
    if (checker->task)
        require_known_port(checker, &check->port, check->address_mode);
}

const RecordRules service_rules[] = {
    {&service_type, check_service},
    {&check_type, check_check},
    {0},
};
