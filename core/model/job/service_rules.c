/* The rules for services and their checks. */
#include <ctype.h>

#include "model/job/job_checker.h"

/* A number, or any name under a driver's own addresses, is not one of the job's ports. */
static void require_known_port(Checker *checker, char *const *port, const char *address_mode)
{
    if (text_is_empty(*port) || isdigit((unsigned char)**port) || strstr(*port, "${") ||
        text_equal(address_mode, "driver"))
        return;
    if (!hash_get_text(&checker->group_ports, *port) && !hash_get_text(&checker->task_ports, *port))
        (checker->task ? refuse : caution)(checker, port, ": no network block has a port \"%s\"", *port);
}

bool service_name_is_valid(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || name[size] == '-')
        size++;
    return size && !name[size] && size <= 63 && name[0] != '-' && name[size - 1] != '-';
}

static void require_known_task(Checker *checker, char *const *name)
{
    if (!checker->task && !text_is_empty(*name) && !strstr(*name, "${") && !hash_get_text(&checker->tasks, *name))
        refuse(checker, name, ": the group has no task \"%s\"", *name);
}

static void check_service(Checker *checker, const void *record)
{
    const Service *service = record;
    if (!strstr(service->name, "${") && !service_name_is_valid(service->name))
        refuse(checker, &service->name, "must be at most 63 letters, digits and inner dashes, not \"%s\"",
               service->name);
    require_choice(checker, &service->provider, "consul, nomad");
    require_choice(checker, &service->address_mode, "auto, host, driver, alloc, alloc_ipv6");
    require_choice(checker, &service->on_update, "require_healthy, ignore_warnings, ignore");
    if (!text_equal(service->cluster, "default"))
        caution(checker, &service->cluster, "has no effect: orch has one registry");
    require_known_port(checker, &service->port, service->address_mode);
    require_known_task(checker, &service->task);
    VEC_EACH (check, &service->checks) {
        checker_enter(checker, &service->checks, check);
        if (text_equal(check->type, "script")) {
            if (!checker->task && checker->group->tasks.count > 1 &&
                !text_or(check->task, text_or(service->task, NULL)))
                refuse(checker, &check->task, "is missing: a script needs a task to run in");
        } else if (text_is_empty(check->port) && text_is_empty(service->port)) {
            (checker->task ? refuse : caution)(checker, &check->port, "is missing, here and in the service");
        }
        checker_leave(checker);
    }
}

static void check_header_line(Checker *checker, const Check *check, const char *name, const Value *line)
{
    if (value_kind(line) != VALUE_STRING)
        refuse(checker, &check->header, "must be a map of lists of strings, but \"%s\" holds %s", name,
               value_kind_name(value_kind(line)));
    else if (strpbrk(line->string, "\r\n"))
        refuse(checker, &check->header, "must not hold a line break");
}

static void check_headers(Checker *checker, const Check *check)
{
    if (value_kind(check->header) == VALUE_NULL)
        return;
    if (check->header->kind != VALUE_MAP) {
        refuse(checker, &check->header, "must be a map, not %s", value_kind_name(check->header->kind));
        return;
    }
    VEC_EACH (header, &check->header->map) {
        if (strpbrk(header.key, "\r\n"))
            refuse(checker, &check->header, "must not hold a line break");
        if (value_kind(header.value) == VALUE_LIST) {
            VEC_EACH (line, &header.value->list)
                check_header_line(checker, check, header.key, line);
        } else if (value_kind(header.value) != VALUE_NULL) {
            check_header_line(checker, check, header.key, header.value);
        }
    }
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
    require_choice(checker, &check->on_update, "require_healthy, ignore_warnings, ignore");
    require_known_port(checker, &check->port, check->address_mode);
    require_known_task(checker, &check->task);
    require_range(checker, &check->success_before_passing, 0, INT64_MAX);
    require_range(checker, &check->failures_before_critical, 0, INT64_MAX);
    require_range(checker, &check->failures_before_warning, 0, INT64_MAX);
    if (text_equal(check->type, "http") && !strstr(text_or_empty(check->protocol), "${"))
        require_choice(checker, &check->protocol, "http, https");
    check_headers(checker, check);
}

static void check_restart(Checker *checker, const void *record)
{
    const CheckRestart *restart = record;
    require_range(checker, &restart->limit, 0, INT64_MAX);
    require_range(checker, &restart->grace_ns, 0, INT64_MAX);
}

static void check_weights(Checker *checker, const void *record)
{
    const ServiceWeights *weights = record;
    require_range(checker, &weights->passing, 0, INT64_MAX);
    require_range(checker, &weights->warning, 0, INT64_MAX);
}

const RecordRules service_rules[] = {
    {&service_type, check_service},
    {&check_type, check_check},
    {&check_restart_type, check_restart},
    {&service_weights_type, check_weights},
    {0},
};
