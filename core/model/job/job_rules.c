/* The rules for a job and its groups: placement, policies, networks and volumes. */
#include <ctype.h>

#include "base/data/hash.h"
#include "base/os/net.h"
#include "model/job/cron.h"
#include "model/job/job_checker.h"

enum {
    LONGEST_NAME = 128
};

static void require_plain_name(Checker *checker, char *const *member)
{
    size_t size = 0;
    while (isalnum((unsigned char)(*member)[size]) || (*member)[size] == '-' || (*member)[size] == '_')
        size++;
    if ((*member)[size] || size > LONGEST_NAME)
        refuse(checker, member, "must be at most %d letters, digits, - and _, not \"%s\"", LONGEST_NAME, *member);
}

static void check_job(Checker *checker, const void *record)
{
    const Job *job = record;
    if (require_text(checker, &job->id) && strpbrk(job->id, " \t\r\n"))
        refuse(checker, &job->id, "must not contain spaces, as \"%s\" does", job->id);
    require_plain_name(checker, &job->namespace_name);
    require_plain_name(checker, &job->node_pool);
    require_range(checker, &job->priority, 1, checker->limits->max_priority);
    if (strings_contain(&job->datacenters, ""))
        refuse(checker, &job->datacenters, "must not hold an empty name");
    if (!job->groups.count)
        refuse(checker, NULL, "the job has no group or task");
    require_distinct_labels(checker, &job->groups);

    int64_t count = 0, most = checker->limits->max_count;
    VEC_EACH (group, &job->groups)
        count = saturating_add(count, MAX(group->count, 0));
    if (most && count > most)
        refuse(checker, NULL, "the groups' counts add up to %lld, above the server's job_max_count of %lld",
               (long long)count, (long long)most);
    if (job->periodic && !job_is_batch(job))
        refuse(checker, &job->periodic, "needs a job of type batch or sysbatch, not %s", job_kind_names[job->kind]);
    if (job->parameterized && !job_is_batch(job))
        refuse(checker, &job->parameterized, "needs a job of type batch or sysbatch, not %s",
               job_kind_names[job->kind]);
}

static void check_periodic(Checker *checker, const void *record)
{
    const Periodic *periodic = record;
    if (!text_is_empty(periodic->spec) && periodic->specs.count)
        refuse(checker, &periodic->spec, "and \"crons\" cannot both be set; keep \"crons\"");
    else if (text_is_empty(periodic->spec) && !periodic->specs.count && periodic->enabled)
        refuse(checker, &periodic->specs, "is missing");
    require_choice(checker, &periodic->spec_type, "cron");
    if (!text_is_empty(periodic->spec))
        refuse_error(checker, &periodic->spec, cron_line_validate(periodic->spec));
    VEC_EACH (line, &periodic->specs)
        refuse_error(checker, &periodic->specs, cron_line_validate(line));
    TimeZone *zone = NULL;
    refuse_error(checker, &periodic->time_zone, time_zone_load(periodic->time_zone, &zone));
    time_zone_free(zone);
}

static void check_parameterized(Checker *checker, const void *record)
{
    const Parameterized *parameterized = record;
    require_choice(checker, &parameterized->payload, "optional, required, forbidden");
    AUTO_HASH Hash required = {0};
    VEC_EACH (key, &parameterized->meta_required)
        hash_put_text(&required, key, key);
    VEC_EACH (key, &parameterized->meta_optional)
        if (hash_get_text(&required, key))
            refuse(checker, &parameterized->meta_optional, "and \"meta_required\" both hold \"%s\"", key);
}

/* The same name or static port twice, among all the ports of a group and its tasks. */
static void check_ports_differ(Checker *checker, const Networks *networks, Hash *labels, Hash *numbers)
{
    VEC_EACH (network, networks) {
        checker_enter(checker, networks, network);
        for (const Ports *ports = &network->static_ports; ports;
             ports = ports == &network->static_ports ? &network->dynamic_ports : NULL) {
            VEC_EACH (port, ports) {
                checker_enter(checker, ports, port);
                if (hash_put_text(labels, text_or_empty(port->label), port))
                    refuse(checker, NULL, "another port has the same name");
                AUTO_FREE char *key = xasprintf("%lld %s", (long long)port->value, port->host_network);
                const Port *holder = port->value ? hash_put_text(numbers, key, port) : NULL;
                if (holder)
                    refuse(checker, &port->value, "is %lld, which port \"%s\" holds too", (long long)port->value,
                           text_or_empty(holder->label));
                checker_leave(checker);
            }
        }
        checker_leave(checker);
    }
}

static void check_group_ports(Checker *checker, const Group *group)
{
    AUTO_HASH Hash labels = {0};
    AUTO_HASH Hash numbers = {0};
    check_ports_differ(checker, &group->networks, &labels, &numbers);
    VEC_EACH (task, &group->tasks) {
        /* A task's own ports are named apart from those of other tasks. */
        AUTO_HASH Hash own_labels = {0};
        checker_enter(checker, &group->tasks, task);
        checker_enter(checker, &task->resources, task->resources);
        check_ports_differ(checker, &task->resources->networks, &own_labels, &numbers);
        checker_leave(checker);
        checker_leave(checker);
    }
}

static void check_group_tasks(Checker *checker, const Group *group)
{
    size_t leaders = 0, main_tasks = 0;
    int64_t cpu_mhz = 0, memory_mb = 0, cores = 0;
    VEC_EACH (task, &group->tasks) {
        leaders += task->leader;
        main_tasks += !task->lifecycle;
        cpu_mhz = saturating_add(cpu_mhz, task->resources->cpu_mhz);
        cores = saturating_add(cores, task->resources->cores);
        memory_mb = saturating_add(memory_mb, MAX(task->resources->memory_mb, task->resources->memory_max_mb));
    }
    if (!group->tasks.count)
        refuse(checker, NULL, "the group has no task");
    else if (!main_tasks)
        refuse(checker, NULL, "every task has a lifecycle block, so there is no main task for them to go with");
    if (leaders > 1)
        refuse(checker, NULL, "%zu tasks are the leader, but only one may be", leaders);
    if (group->tasks.count > 1 && MAX(MAX(cpu_mhz, cores), memory_mb) > JOB_MAX_QUANTITY)
        refuse(checker, NULL, "the tasks' cpu, cores or memory add up to more than %lld", (long long)JOB_MAX_QUANTITY);
    require_distinct_labels(checker, &group->tasks);
}

static void check_group(Checker *checker, const void *record)
{
    const Group *group = record;
    const Job *job = checker->job;
    require_text(checker, &group->name);
    if (require_range(checker, &group->count, 0, JOB_MAX_GROUP_COUNT) && job_is_per_node(job) && group->count > 1)
        refuse(checker, &group->count, "must be 0 or 1 in a %s job, which runs once on each node",
               job_kind_names[job->kind]);
    require_range(checker, &group->shutdown_delay_ns, 0, INT64_MAX);
    if (require_range(checker, &group->max_run_duration_ns, 0, INT64_MAX) && group->max_run_duration_ns &&
        !job_is_batch(job))
        refuse(checker, &group->max_run_duration_ns, "is only for batch and sysbatch jobs");
    if (group->reschedule && job_is_per_node(job))
        caution(checker, &group->reschedule, "has no effect in a %s job", job_kind_names[job->kind]);
    if (group->update && job_is_batch(job))
        refuse(checker, &group->update, "is only for service and system jobs");
    if (group->migrate && job->kind != JOB_SERVICE)
        refuse(checker, &group->migrate, "is only for service jobs");
    if (group->networks.count > 1)
        refuse(checker, &group->networks, "may be given only once; put all ports in one block");
    if (group->scaling && group->scaling->min <= group->scaling->max)
        require_range(checker, &group->count, group->scaling->min, group->scaling->max);
    check_group_tasks(checker, group);
    check_group_ports(checker, group);
}

static void check_scaling(Checker *checker, const void *record)
{
    const Scaling *scaling = record;
    if (checker->task)
        return;
    require_choice(checker, &scaling->type, "horizontal");
    require_range(checker, &scaling->min, 0, INT64_MAX);
    require_range(checker, &scaling->max, scaling->min, INT64_MAX);
}

/* Attributes and meta are open sets, but a misspelt prefix or property of the node would only leave the job waiting, or
 * a preference without effect. */
static void check_node_property(Checker *checker, char *const *target, bool is_fatal)
{
    static const char *const properties[] = {"unique.id}", "unique.name}", "datacenter}", "class}", "pool}"};
    AUTO_FREE char *name = text_after(*target, "${") && text_ends_with(*target, "}") ? text_trimmed(*target + 2) : NULL;
    bool is_of_device = checker->task && text_after(name, "device.");
    if (name && !is_of_device && !text_after(name, "attr.") && !text_after(name, "meta.") &&
        !text_after(name, "node.")) {
        (is_fatal ? refuse : caution)(checker, target, ": nodes have no %s; a name begins with attr., meta. or node.",
                                      *target);
        return;
    }
    const char *property = text_after(*target, "${node.");
    for (size_t at = 0; at < COUNT_OF(properties); at++)
        if (!property || text_equal(property, properties[at]))
            return;
    (is_fatal ? refuse : caution)(
        checker, target,
        ": nodes have no %s; they have node.unique.id, node.unique.name, node.datacenter, node.class and node.pool",
        *target);
}

static void check_comparison(Checker *checker, char *const *left, char *const *right, char *const *operand)
{
    if (text_equal(*operand, OPERAND_DISTINCT_HOSTS))
        return;
    bool presence = text_equal(*operand, "is_set") || text_equal(*operand, "is_not_set");
    require_text(checker, left);
    check_node_property(checker, right, false);
    /* With any right side at all, only the operator can be at fault. */
    AUTO_ERROR Error *unknown = operand_validate(*operand, presence ? "" : "1");
    if (unknown)
        refuse(checker, operand, ": %s", unknown->message);
    else if (presence || text_equal(*operand, OPERAND_DISTINCT_PROPERTY) || require_text(checker, right))
        refuse_error(checker, right, operand_validate(*operand, *right));
}

static bool is_distinct(const char *operand)
{
    return text_equal(operand, OPERAND_DISTINCT_HOSTS) || text_equal(operand, OPERAND_DISTINCT_PROPERTY);
}

static void check_distinct_hosts(Checker *checker, const Constraint *constraint)
{
    bool is_on;
    if (!text_is_empty(constraint->right) && !text_read_bool(constraint->right, &is_on))
        caution(checker, &constraint->right, "is \"%s\", which is neither true nor false, so distinct_hosts is on",
                constraint->right);
    if (!text_is_empty(constraint->left))
        caution(checker, &constraint->left, "has no effect with distinct_hosts; use distinct_property");
}

static void check_constraint(Checker *checker, const void *record)
{
    const Constraint *constraint = record;
    if (checker->task && is_distinct(constraint->operand))
        refuse(checker, NULL, "%s belongs in a group or job, not in a task", constraint->operand);
    if (text_equal(constraint->operand, OPERAND_DISTINCT_HOSTS))
        check_distinct_hosts(checker, constraint);
    check_node_property(checker, &constraint->left, true);
    check_comparison(checker, &constraint->left, &constraint->right, &constraint->operand);
}

static void refuse_if_per_node(Checker *checker)
{
    if (checker->job->kind == JOB_SYSTEM)
        refuse(checker, NULL, "a system job runs on every node that suits it, so it takes no preferences");
}

static void check_affinity(Checker *checker, const void *record)
{
    const Affinity *affinity = record;
    refuse_if_per_node(checker);
    if (is_distinct(affinity->operand))
        refuse(checker, &affinity->operand, "cannot be %s in an affinity; use a spread block", affinity->operand);
    check_node_property(checker, &affinity->left, false);
    check_comparison(checker, &affinity->left, &affinity->right, &affinity->operand);
    if (require_range(checker, &affinity->weight, -100, 100) && !affinity->weight)
        refuse(checker, &affinity->weight, "must not be 0");
}

static void check_spread(Checker *checker, const void *record)
{
    const Spread *spread = record;
    refuse_if_per_node(checker);
    require_text(checker, &spread->attribute);
    check_node_property(checker, &spread->attribute, false);
    require_range(checker, &spread->weight, 1, 100);
    require_distinct_labels(checker, &spread->targets);
    int64_t percent = 0;
    VEC_EACH (target, &spread->targets) {
        checker_enter(checker, &spread->targets, target);
        percent += require_range(checker, &target->percent, 0, 100) ? target->percent : 0;
        checker_leave(checker);
    }
    if (percent > 100)
        refuse(checker, NULL, "the targets add up to %lld percent", (long long)percent);
}

static void check_restart(Checker *checker, const void *record)
{
    const RestartPolicy *restart = record;
    if (checker->task && record_equal(restart, checker->group->restart))
        return;
    require_choice(checker, &restart->mode, "fail, delay");
    bool sound = require_range(checker, &restart->attempts, 0, INT64_MAX);
    sound &= require_range(checker, &restart->delay_ns, 0, INT64_MAX);
    /* Nomad holds only a group's block to the rest, and real files rely on that. */
    if (checker->task) {
        require_range(checker, &restart->interval_ns, 0, INT64_MAX);
        return;
    }
    if (!restart->attempts && text_equal(restart->mode, "delay"))
        refuse(checker, &restart->mode, "must be \"fail\" when there are no attempts");
    sound &= require_range(checker, &restart->interval_ns, 5 * SECOND, INT64_MAX);
    if (sound && saturating_multiply(restart->attempts, restart->delay_ns) > restart->interval_ns)
        refuse(checker, &restart->interval_ns, "is %s, too short for %lld attempts with a delay of %s",
               duration_format(restart->interval_ns).text, (long long)restart->attempts,
               duration_format(restart->delay_ns).text);
}

static void check_reschedule(Checker *checker, const void *record)
{
    const ReschedulePolicy *policy = record;
    if (job_is_per_node(checker->job) || !require_range(checker, &policy->attempts, 0, INT64_MAX) ||
        (!policy->attempts && !policy->unlimited))
        return;
    if (policy->attempts && policy->unlimited)
        refuse(checker, &policy->attempts,
               "and \"unlimited\" contradict each other; set unlimited = false, or attempts = 0");
    bool sound = require_range(checker, &policy->delay_ns, SECOND, INT64_MAX);
    if (require_choice(checker, &policy->delay_function, "constant, exponential, fibonacci") &&
        !text_equal(policy->delay_function, "constant"))
        require_range(checker, &policy->max_delay_ns, MAX(policy->delay_ns, SECOND), INT64_MAX);
    if (!policy->unlimited && require_range(checker, &policy->interval_ns, 15 * SECOND, INT64_MAX) && sound &&
        saturating_multiply(policy->attempts, policy->delay_ns) > policy->interval_ns)
        refuse(checker, &policy->interval_ns, "is %s, too short for %lld attempts with a delay of %s",
               duration_format(policy->interval_ns).text, (long long)policy->attempts,
               duration_format(policy->delay_ns).text);
}

static void check_disk(Checker *checker, const void *record)
{
    require_range(checker, &((const EphemeralDisk *)record)->size_mb, 10, JOB_MAX_QUANTITY);
}

bool network_mode_is_pluggable(const char *mode)
{
    const char *slash = strchr(text_or_empty(mode), '/');
    return slash ? slash != mode && slash[1] : text_equal(mode, "bridge");
}

static void check_network(Checker *checker, const void *record)
{
    const Network *network = record;
    if (!network_mode_is_pluggable(network->mode))
        require_choice(checker, &network->mode, "host, bridge, none, PLUGIN/NAME");
    if (checker->task && !text_is_empty(network->mode) && !text_equal(network->mode, "host"))
        refuse(checker, &network->mode, "belongs in the group's network block");
    if (!text_is_empty(network->hostname) && text_equal(text_or(network->mode, "host"), "host"))
        caution(checker, &network->hostname, "has no effect on the host's network; set a mode");
}

static void check_port(Checker *checker, const void *record)
{
    const Port *port = record;
    require_text(checker, &port->label);
    require_range(checker, &port->value, 0, HIGHEST_PORT);
    require_range(checker, &port->to, -1, HIGHEST_PORT);
    const Network *network = checker->here.records[checker->here.depth - 2];
    if (port->ignore_collision && !text_equal(text_or(network->mode, "host"), "host"))
        refuse(checker, &port->ignore_collision, "works only on the host's network");
}

static void check_volume(Checker *checker, const void *record)
{
    const VolumeRequest *volume = record;
    if (require_text(checker, &volume->type))
        require_choice(checker, &volume->type, "host, csi");
    require_text(checker, &volume->source);
    if (text_equal(volume->type, "host"))
        require_choice(
            checker, &volume->access_mode,
            "single-node-reader-only, single-node-writer, single-node-single-writer, single-node-multi-writer");
    if (volume->mount_options && text_equal(volume->type, "host"))
        refuse(checker, &volume->mount_options, "is not for host volumes");
    if (volume->per_alloc && volume->sticky)
        refuse(checker, &volume->per_alloc, "and \"sticky\" cannot both be set");
    if (volume->per_alloc && job_is_per_node(checker->job))
        refuse(checker, &volume->per_alloc, "is only for service and batch jobs, whose allocations have numbers");
    if (volume->per_alloc && checker->group->update && checker->group->update->canary)
        refuse(checker, &volume->per_alloc, "cannot be set in a group with canaries, which would share their volumes");
    if (volume->sticky && !volume->read_only && text_equal(volume->access_mode, "single-node-single-writer") &&
        checker->group->update && checker->group->update->canary)
        caution(
            checker, &volume->sticky,
            "with a single writer keeps canaries from starting, since the instances that they test hold their volumes");
}

static void check_update(Checker *checker, const void *record)
{
    const UpdateStrategy *update = record;
    if (!checker->group)
        return; /* the job's own is checked as its groups inherit it */
    require_choice(checker, &update->health_check, "checks, task_states, manual");
    require_range(checker, &update->max_parallel, 0, INT64_MAX);
    require_range(checker, &update->canary, update->auto_promote, INT64_MAX);
    require_range(checker, &update->stagger_ns, 1, INT64_MAX);
    require_range(checker, &update->min_healthy_time_ns, 0, INT64_MAX);
    if (update->healthy_deadline_ns <= update->min_healthy_time_ns)
        refuse(checker, &update->healthy_deadline_ns, "must be longer than \"min_healthy_time\"");
    if (update->progress_deadline_ns && update->progress_deadline_ns <= update->healthy_deadline_ns)
        refuse(checker, &update->progress_deadline_ns, "must be 0 or longer than \"healthy_deadline\"");
}

static void check_migrate(Checker *checker, const void *record)
{
    const MigrateStrategy *migrate = record;
    require_choice(checker, &migrate->health_check, "checks, task_states");
    require_range(checker, &migrate->max_parallel, 0, INT64_MAX);
    require_range(checker, &migrate->min_healthy_time_ns, 0, INT64_MAX);
    require_range(checker, &migrate->healthy_deadline_ns, migrate->min_healthy_time_ns, INT64_MAX);
}

static void check_disconnect(Checker *checker, const void *record)
{
    const DisconnectStrategy *disconnect = record;
    require_choice(checker, &disconnect->reconcile, "best_score, keep_original, keep_replacement, longest_running");
    require_range(checker, &disconnect->lost_after_ns, 0, INT64_MAX);
    require_range(checker, &disconnect->stop_on_client_after_ns, 0, INT64_MAX);
    if (disconnect->lost_after_ns && disconnect->stop_on_client_after_ns)
        refuse(checker, &disconnect->lost_after_ns, "and \"stop_on_client_after\" cannot both be set");
}

const RecordRules job_rules[] = {
    {&job_type, check_job},
    {&periodic_type, check_periodic},
    {&parameterized_type, check_parameterized},
    {&group_type, check_group},
    {&scaling_type, check_scaling},
    {&constraint_type, check_constraint},
    {&affinity_type, check_affinity},
    {&spread_type, check_spread},
    {&restart_policy_type, check_restart},
    {&reschedule_policy_type, check_reschedule},
    {&ephemeral_disk_type, check_disk},
    {&network_type, check_network},
    {&port_type, check_port},
    {&volume_request_type, check_volume},
    {&update_strategy_type, check_update},
    {&migrate_strategy_type, check_migrate},
    {&disconnect_strategy_type, check_disconnect},
    {0},
};
