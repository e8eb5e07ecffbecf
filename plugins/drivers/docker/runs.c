/* The life of a run: its container, and the follower that copies the container's output and notices its end. */
#include <fcntl.h>
#include <signal.h>

#include "drivers/docker/docker.h"
#include "orch/util/etc.h"

enum {
    STALL_MS = 10000,
    RECORD_BYTES = 128,
    STEP_MS = 10,
    EXIT_SIGNALLED = 128,
};

char *run_record_path(const Docker *driver, const char *run_id)
{
    return orch_format("%s/%s.run", driver->host->data_dir, run_id);
}

static bool inspect_container(Docker *driver, OrchCall *call, const char *run_id, Request *info)
{
    info->timeout_ms = INSPECT_MS;
    return container_request(driver, call, info, run_id, "json");
}

static bool has_started(const json_t *container)
{
    return engine_time_ns(orch_json_text(container, "State.StartedAt")) != 0;
}

/* Starts a follower, unless the run has one, even one that has ended. */
static bool follow(Docker *driver, OrchCall *call, const char *run_id, const json_t *labels)
{
    const Engine *engine = &driver->engine;
    ContainerId id;
    if (!container_find(driver, call, run_id, &id))
        return false;
    json_auto_t *logs = json_loads(json_string_value(json_object_get(labels, LOGS_LABEL)) ?: "", 0, NULL);
    const char *const nothing[] = {NULL};
    OrchTask task = {
        .size = sizeof task,
        .run_id = run_id,
        .env = nothing,
        .stdout_path = json_string_value(json_array_get(logs, 0)),
        .stderr_path = json_string_value(json_array_get(logs, 1)),
        .log_files = json_integer_value(json_array_get(logs, 2)),
        .log_file_bytes = json_integer_value(json_array_get(logs, 3)),
    };
    ORCH_AUTO_FREE char *program = orch_format("%s/orch-docker-follower", driver->host->plugin_dir);
    ORCH_AUTO_FREE char *record = run_record_path(driver, run_id);
    ORCH_AUTO_FREE char *here = getcwd(NULL, 0); /* The files of TLS may be named from there. */
    const char *const argv[] = {program,
                                id.text,
                                task.stdout_path ? record : "",
                                engine->endpoint,
                                engine->ca ?: "",
                                engine->cert ?: "",
                                engine->key ?: "",
                                NULL};
    OrchProcess process = {sizeof process, program, .argv = argv, .env = (const char *const *)environ,
                           .work_dir = here};
    return driver->host->processes->start(driver->host, call, &task, &process);
}

static bool start_container(Docker *driver, OrchCall *call, const char *run_id)
{
    AUTO_REQUEST Request start = {.method = "POST"};
    return container_request(driver, call, &start, run_id, "start") || pins_explain(call, &start);
}

static bool create_container(Docker *driver, const Plan *plan)
{
    const OrchTask *task = plan->task;
    ImageSource source = orch_get_nonempty(task->config, "load") ? IMAGE_LOADED : IMAGE_PULLED;
    ORCH_AUTO_FREE char *name = container_name(orch_json_at(plan->body, "Labels"));
    ContainerId id = {0};
    if (!image_instantiate(driver, plan->call, task, source, name, plan->body, &id))
        return false;
    if (*id.text)
        container_remember(driver, task->run_id, id.text);
    return true;
}

bool run_start(void *self, OrchCall *call, const OrchTask *task)
{
    Docker *driver = self;
    AUTO_REQUEST Request info = {0};
    if (inspect_container(driver, call, task->run_id, &info))
        return (has_started(info.json) || start_container(driver, call, task->run_id)) &&
               follow(driver, call, task->run_id, orch_json_at(info.json, "Config.Labels"));
    json_auto_t *body = json_object();
    Plan plan = {driver, call, task, .body = body};
    if (info.status != HTTP_NOT_FOUND)
        return false;
    ORCH_AUTO_FREE char *record = run_record_path(driver, task->run_id);
    ORCH_AUTO_CLOSE int fd = open(record, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return orch_fail_for_now(call, ORCH_FAILED, "cannot make %s: %s", record, strerror(errno));
    bool is_started = pins_remove(driver, call, task->run_id) && plan_container(&plan) && network_hold(driver, &plan) &&
                      create_container(driver, &plan) && start_container(driver, call, task->run_id) &&
                      follow(driver, call, task->run_id, orch_json_at(body, "Labels"));
    orch_container_free(&plan.container);
    return is_started;
}

static bool inspect_follower(const Docker *driver, OrchCall *call, const char *run_id, OrchRunStatus *follower)
{
    *follower = (OrchRunStatus){.size = sizeof *follower};
    return driver->host->processes->inspect(driver->host, call, run_id, follower);
}

/* One that failed by itself would only fail again, so it counts as having finished. */
static bool has_finished(const OrchRunStatus *follower)
{
    return follower->state == ORCH_RUN_EXITED && !follower->signal;
}

static void restart_follower(Docker *driver, OrchCall *call, const char *run_id, const json_t *container)
{
    OrchLocalCall local = orch_local_call(call->cancel_fd(call));
    if (!driver->host->processes->remove(driver->host, &local.call, run_id) ||
        !follow(driver, &local.call, run_id, orch_json_at(container, "Config.Labels")))
        orch_log(driver->host, ORCH_LOG_WARNING, "cannot collect the output of the run %s: %s", run_id, local.message);
}

/* Waits until the follower has ended, or has not moved for a while. */
static bool await_follower(const Docker *driver, OrchCall *call, const char *run_id, OrchRunStatus *follower)
{
    ORCH_AUTO_FREE char *record = run_record_path(driver, run_id);
    ORCH_AUTO_CLOSE int fd = open(record, O_RDONLY | O_CLOEXEC);
    char before[RECORD_BYTES] = "", now[RECORD_BYTES] = "";
    int64_t moved_ms = orch_monotonic_ms();
    do {
        if (!orch_sleep(call, STEP_MS) || !inspect_follower(driver, call, run_id, follower))
            return false;
        if (pread(fd, now, sizeof now, 0) > 0 && memcmp(now, before, sizeof now) != 0) {
            memcpy(before, now, sizeof now);
            moved_ms = orch_monotonic_ms();
            call->progress(call, NULL);
        }
    } while (follower->state == ORCH_RUN_RUNNING && orch_monotonic_ms() - moved_ms < STALL_MS);
    return true;
}

/* Gets the last of an ended container's output, with a second follower if the first was killed or hangs. */
static bool drain(Docker *driver, OrchCall *call, const char *run_id, const json_t *container, OrchRunStatus *follower)
{
    if (follower->state == ORCH_RUN_RUNNING && !await_follower(driver, call, run_id, follower))
        return false;
    if (has_finished(follower))
        return true;
    restart_follower(driver, call, run_id, container);
    return await_follower(driver, call, run_id, follower);
}

static void describe_end(const json_t *state, const OrchRunStatus *follower, OrchRunStatus *status)
{
    status->state = ORCH_RUN_EXITED;
    status->exit_code = (int32_t)json_integer_value(orch_json_at(state, "ExitCode"));
    if (status->exit_code > EXIT_SIGNALLED && status->exit_code < EXIT_SIGNALLED + NSIG)
        status->signal = status->exit_code - EXIT_SIGNALLED;
    status->out_of_memory = status->exit_code != 0 && json_is_true(orch_json_at(state, "OOMKilled"));
    status->exited_unix_ns = engine_time_ns(orch_json_text(state, "FinishedAt"));
    const char *error = orch_json_text(state, "Error");
    snprintf(status->message, sizeof status->message, "%s",
             *error ? error
             : has_finished(follower) && follower->exit_code == FOLLOWER_MISSED_THE_END
                 ? "if it ended while the engine was down, the engine has dropped what it wrote in that time"
             : has_finished(follower) ? follower->message
                                      : "the end of its output was not collected");
}

/* On the first of its networks that gives it one. Others can reach it there, unless that is the engine's default. */
static void describe_address(const json_t *container, OrchRunStatus *status)
{
    const char *mode = orch_json_text(container, "HostConfig.NetworkMode");
    bool wants_ipv6 = json_object_get(orch_json_at(container, "Config.Labels"), IPV6_LABEL);
    json_t *networks = (json_t *)orch_json_at(container, "NetworkSettings.Networks");
    for (void *at = json_object_iter(networks); at; at = json_object_iter_next(networks, at)) {
        const char *ipv4 = orch_json_text(json_object_iter_value(at), "IPAddress");
        const char *ipv6 = orch_json_text(json_object_iter_value(at), "GlobalIPv6Address");
        bool gives_ipv6 = *ipv6 && (wants_ipv6 || !*ipv4);
        if (!gives_ipv6 && !*ipv4)
            continue;
        snprintf(status->address, sizeof status->address, "%s", gives_ipv6 ? ipv6 : ipv4);
        /* Podman calls the mode "bridge" for all of its networks, and its default one "podman". */
        bool is_default =
            orch_has_word("bridge podman", " ", json_object_iter_key(at)) && orch_has_word("default bridge", " ", mode);
        status->advertise_address = !is_default || (wants_ipv6 && gives_ipv6);
        return;
    }
}

bool run_inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    Docker *driver = self;
    OrchRunStatus follower;
    AUTO_REQUEST Request info = {0};
    if (!inspect_follower(driver, call, run_id, &follower))
        return false;
    if (!inspect_container(driver, call, run_id, &info)) {
        if (info.status == HTTP_NOT_FOUND && follower.state != ORCH_RUN_UNKNOWN) {
            status->state = ORCH_RUN_LOST;
            snprintf(status->message, sizeof status->message, "its container was removed from the engine");
        }
        return info.status == HTTP_NOT_FOUND;
    }
    const json_t *state = orch_json_at(info.json, "State");
    if (json_is_true(orch_json_at(state, "Running"))) {
        if (follower.state != ORCH_RUN_RUNNING && !(has_finished(&follower) && follower.exit_code != 0))
            restart_follower(driver, call, run_id, info.json);
        status->state = ORCH_RUN_RUNNING;
        status->pid = (int32_t)json_integer_value(orch_json_at(state, "Pid"));
        describe_address(info.json, status);
    } else if (has_started(info.json)) {
        if (!drain(driver, call, run_id, info.json, &follower))
            return false;
        describe_end(state, &follower, status);
    }
    return true;
}

/* Succeeds if the container has ended, or is gone. Podman gives no status of its own for the first. */
static bool send_signal(Docker *driver, OrchCall *call, const char *run_id, const char *signal)
{
    AUTO_REQUEST Request request = {.method = "POST"}, info = {0};
    ORCH_AUTO_FREE char *action = orch_format("kill?signal=%s", signal);
    if (container_request(driver, call, &request, run_id, action) || request.status == HTTP_NOT_FOUND ||
        request.status == HTTP_CONFLICT)
        return true;
    OrchLocalCall local = orch_local_call(call->cancel_fd(call));
    return request.status != 0 && inspect_container(driver, &local.call, run_id, &info) &&
           !json_is_true(orch_json_at(info.json, "State.Running"));
}

bool run_signal(void *self, OrchCall *call, const char *run_id, int signal)
{
    ORCH_AUTO_FREE char *number = orch_format("%d", signal);
    return send_signal(self, call, run_id, number);
}

bool run_stop(void *self, OrchCall *call, const char *run_id, int signal)
{
    if (signal)
        return run_signal(self, call, run_id, signal);
    AUTO_REQUEST Request info = {0};
    if (!inspect_container(self, call, run_id, &info))
        return info.status == HTTP_NOT_FOUND;
    /* The image may name one, such as SIGRTMIN+3. */
    const char *name = orch_json_text(info.json, "Config.StopSignal"), *plus = strchr(name, '+');
    ORCH_AUTO_FREE char *escaped = plus ? orch_format("%.*s%%2B%s", (int)(plus - name), name, plus + 1) : NULL;
    return send_signal(self, call, run_id, escaped ?: *name ? name : "SIGTERM");
}

bool run_kill(void *self, OrchCall *call, const char *run_id)
{
    return run_signal(self, call, run_id, SIGKILL);
}

bool container_delete(Docker *driver, OrchCall *call, const char *name)
{
    AUTO_REQUEST Request request = {.method = "DELETE"};
    /* A conflict is a removal that is under way, for an agent that has since died. */
    while (!engine_request(&driver->engine, call, &request, "/containers/%s?force=1&v=1", name))
        if (request.status != HTTP_CONFLICT || !strstr(request.message, "in progress") ||
            !orch_sleep(call, 10 * STEP_MS))
            return request.status == HTTP_NOT_FOUND;
    return true;
}

bool run_remove(void *self, OrchCall *call, const char *run_id)
{
    Docker *driver = self;
    ORCH_AUTO_FREE char *holder = orch_format(HOLDER, run_id);
    ORCH_AUTO_FREE char *record = run_record_path(driver, run_id);
    bool is_kept = !orch_get_bool(orch_get(driver->settings, "gc"), "container");
    ContainerId id;
    if (!container_find(driver, call, run_id, &id))
        return false;
    if (*id.text && !(is_kept ? run_kill(driver, call, run_id) : container_delete(driver, call, id.text)))
        return false;
    container_forget(driver, run_id);
    if (!container_delete(driver, call, holder) || !pins_remove(driver, call, run_id) ||
        !orch_etc_remove(driver->host, call, run_id) || !driver->host->processes->remove(driver->host, call, run_id))
        return false;
    return unlink(record) == 0 || errno == ENOENT ||
           orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", record, strerror(errno));
}

bool run_stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    Docker *driver = self;
    AUTO_REQUEST Request stats = {.timeout_ms = INSPECT_MS};
    if (!container_request(driver, call, &stats, run_id, "stats?stream=0&one-shot=1"))
        return false;
    /* Where a figure has two names, they are those of cgroups v1 and v2. */
    const struct {
        int64_t *figure;
        const char *path;
    } figures[] = {
        {&usage->cpu_user_ns, "cpu_stats.cpu_usage.usage_in_usermode"},
        {&usage->cpu_system_ns, "cpu_stats.cpu_usage.usage_in_kernelmode"},
        {&usage->cpu_throttled_ns, "cpu_stats.throttling_data.throttled_time"},
        {&usage->cpu_throttled_periods, "cpu_stats.throttling_data.throttled_periods"},
        {&usage->memory_rss_bytes, "memory_stats.stats.rss"},
        {&usage->memory_rss_bytes, "memory_stats.stats.anon"},
        {&usage->memory_cache_bytes, "memory_stats.stats.cache"},
        {&usage->memory_cache_bytes, "memory_stats.stats.file"},
        {&usage->memory_swap_bytes, "memory_stats.stats.swap"},
        {&usage->memory_usage_bytes, "memory_stats.usage"},
        {&usage->memory_peak_bytes, "memory_stats.max_usage"},
    };
    for (size_t i = 0; i < ORCH_COUNT_OF(figures); i++)
        if (json_is_integer(orch_json_at(stats.json, figures[i].path)))
            *figures[i].figure = json_integer_value(orch_json_at(stats.json, figures[i].path));
    return true;
}
