/* The qemu driver: runs a virtual machine as a supervised process. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "drivers/qemu/confinement.h"
#include "drivers/qemu/machine.h"
#include "drivers/qemu/monitor.h"
#include "orch/process.h"
#include "orch/util/cgroups.h"
#include "orch/util/helper.h"
#include "orch/util/landlock.h"
#include "orch/util/wait.h"

#define USUAL_EMULATOR "x86_64"

enum {
    STEP_MS = 10,
    /* How long qemu gets to set a machine up, to tell its version, and to write out its disks when it must go. */
    SET_UP_MS = 20000,
    VERSION_MS = 5000,
    FLUSH_MS = 1000,
};

static const OrchField *const task_schema[] = {
    ORCH_FIELD("image_path", ORCH_FIELD_STRING, .required = true, .help = "The disk image, from the task's folder."),
    ORCH_FIELD("drive_interface", ORCH_FIELD_STRING, .fallback = "ide", .help = "How the guest sees that disk."),
    ORCH_FIELD("accelerator", ORCH_FIELD_STRING, .fallback = "tcg", .help = "kvm, or tcg to emulate the processor."),
    ORCH_FIELD("emulator", ORCH_FIELD_STRING, .fallback = USUAL_EMULATOR, .help = "The NAME of qemu-system-NAME."),
    ORCH_FIELD("machine_type", ORCH_FIELD_STRING, .fallback = "pc", .help = "The board to emulate."),
    ORCH_FIELD("graceful_shutdown", ORCH_FIELD_BOOL,
               .help = "Stop it by its power button. On by default, unless the task has a kill_signal."),
    ORCH_FIELD("guest_agent", ORCH_FIELD_BOOL, .help = "Offer qemu's guest agent at qa.sock in the task's folder."),
    ORCH_FIELD("port_map", ORCH_FIELD_STRING_MAP, .help = "Labels of ports, each with its number in the guest."),
    ORCH_FIELD("args", ORCH_FIELD_STRINGS, .help = "Further options for qemu."),
    NULL,
};

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("image_paths", ORCH_FIELD_STRINGS,
               .help = "Folders outside the allocation that images, and the files that args name, may be in."),
    ORCH_FIELD("confine", ORCH_FIELD_BOOL, .fallback = "true",
               .help = "Keep qemu, and so the files that an image names, to the allocation and image_paths."),
    ORCH_FIELD("args_allowlist", ORCH_FIELD_STRINGS, .help = "The options that args may have. By default, all."),
    ORCH_FIELD("emulators_allowlist", ORCH_FIELD_STRINGS,
               .help = "The emulators that tasks may name. By default, all."),
    NULL,
};

typedef struct {
    const OrchHost *host;
    const OrchValue *settings;
    /* Only probe uses these. */
    bool probed;
    time_t program_changed;
    char version[32];
} Qemu;

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    ORCH_EACH (folder, orch_get(settings, "image_paths"))
        if (folder->string[0] != '/')
            return orch_fail(call, ORCH_INVALID, "image_paths must be absolute, not \"%s\"", folder->string);
    Qemu *driver = *self = orch_allocated(malloc(sizeof *driver));
    *driver = (Qemu){.host = host, .settings = settings};
    return true;
}

/* Looks only in the agent's PATH: a task must not bring a qemu of its own. */
static char *find_emulator(OrchCall *call, const char *name)
{
    const char *search = getenv("PATH") ?: "/usr/local/bin:/usr/bin";
    for (const char *folder = search; *folder && !strchr(name, '/'); folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        char *path = orch_format("%.*s/qemu-system-%s", length, folder, name);
        if (*folder == '/' && access(path, X_OK) == 0)
            return path;
        free(path);
        folder += length;
    }
    orch_fail(call, ORCH_UNAVAILABLE, "there is no qemu-system-%s in %s", name, search);
    return NULL;
}

static bool ask_version(Qemu *driver, OrchCall *call, const char *program)
{
    ORCH_AUTO_HELPER OrchHelper qemu = {.argv = (const char *const[]){program, "--version", NULL},
                                        .timeout_ms = VERSION_MS};
    if (!orch_helper_run(call, &qemu))
        return false;
    const char *text = *qemu.output ? qemu.output : qemu.errors;
    return sscanf(text, "QEMU emulator version %31[0-9.]", driver->version) == 1 ||
           orch_fail(call, ORCH_UNAVAILABLE, "%s does not tell its version: \"%.*s\"", program,
                     (int)strcspn(text, "\n"), text);
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    Qemu *driver = self;
    const OrchValue *allowed = orch_first(orch_get(driver->settings, "emulators_allowlist"));
    ORCH_AUTO_FREE char *program = find_emulator(call, allowed ? allowed->string : USUAL_EMULATOR);
    bool is_first = !driver->probed;
    driver->probed = true;
    struct stat file;
    if (!program)
        return false;
    if (is_first && driver->host->data_dir) {
        /* The node waits for this probe, and qemu takes longer to load than the agent takes to start. */
        driver->host->facts_changed(driver->host);
        return true;
    }
    if (stat(program, &file) == 0 && file.st_ctime != driver->program_changed) {
        if (!ask_version(driver, call, program))
            return false;
        driver->program_changed = file.st_ctime;
    }
    facts->attribute(facts, "driver.qemu.version", driver->version, ORCH_PROBED, program);
    return true;
}

/* A run that may be stopped by its power button has a link to its monitor. Its name says when to use it. */
typedef enum {
    BUTTON_ALWAYS,
    BUTTON_UNLESS_SIGNAL,
    BUTTON_KINDS,
} Button;

static char *link_path(const Qemu *driver, const char *run_id, Button button)
{
    return orch_format("%s/%s.%s", driver->host->data_dir, run_id, button == BUTTON_ALWAYS ? "graceful" : "monitor");
}

static bool is_running(const Qemu *driver, OrchCall *call, const char *run_id)
{
    OrchRunStatus status = {.size = sizeof status};
    return driver->host->processes->inspect(driver->host, call, run_id, &status) && status.state == ORCH_RUN_RUNNING;
}

/* Keeps trying while the machine is being set up. */
static bool command(const Qemu *driver, OrchCall *call, const char *run_id, const char *monitor, const char *name)
{
    for (int64_t until_ms = orch_monotonic_ms() + SET_UP_MS; !monitor_execute(call, monitor, name);
         poll(NULL, 0, STEP_MS))
        if (!is_running(driver, call, run_id) || call->cancelled(call) || orch_monotonic_ms() > until_ms)
            return false;
    return true;
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    const Qemu *driver = self;
    const OrchHost *host = driver->host;
    OrchRunStatus status = {.size = sizeof status};
    if (!host->processes->inspect(host, call, task->run_id, &status))
        return false;
    if (status.state != ORCH_RUN_UNKNOWN)
        return true;

    const char *name = orch_get_string(task->config, "emulator"),
               *emulator = orch_skip_prefix(name, "qemu-system-") ?: name;
    const OrchValue *allowed = orch_get(driver->settings, "emulators_allowlist");
    if (orch_first(allowed) && !orch_is_listed(emulator, allowed))
        return orch_fail(call, ORCH_DENIED,
                         "emulator: the operator has not put \"%s\" in the qemu plugin's emulators_allowlist",
                         emulator);
    ORCH_AUTO_FREE char *program = find_emulator(call, emulator);
    if (!program)
        return false;
    ORCH_AUTO_STRINGS OrchStrings args = {0};
    bool is_wanted = orch_get_bool(driver->settings, "confine"), is_confined = is_wanted && orch_landlock_version() > 0;
    if (is_confined) {
        orch_strings_add(&args, "%s/orch-qemu-launcher", host->plugin_dir);
        confinement_describe(driver->settings, task, program, &args);
    }
    orch_strings_add(&args, "%s", program);
    if (!machine_describe(driver->settings, call, task, is_wanted && !is_confined, &args))
        return false;

    const OrchValue *graceful = orch_get(task->config, "graceful_shutdown");
    ORCH_AUTO_FREE char *monitor = orch_format("%s/" MONITOR_SOCKET, task->task_dir);
    ORCH_AUTO_FREE char *link = link_path(driver, task->run_id, graceful ? BUTTON_ALWAYS : BUTTON_UNLESS_SIGNAL);
    if ((!graceful || graceful->integer) && symlink(monitor, link) != 0 && errno != EEXIST)
        return orch_fail_for_now(call, ORCH_FAILED, "cannot make %s: %s", link, strerror(errno));
    /* The task's own variables do not reach the guest, and some would have qemu load the task's code. */
    ORCH_AUTO_FREE char *search = orch_format("PATH=%s", getenv("PATH") ?: "");
    ORCH_AUTO_FREE char *scratch = orch_format("TMPDIR=%s/tmp", task->task_dir);
    /* On qemu's own network, a guest reaches the host's loopback with qemu's sockets. */
    ORCH_AUTO_STRINGS OrchStrings cgroups = {0};
    if (!orch_cgroups_make_marker(host, call, task->run_id, &cgroups))
        return false;
    const OrchProcess process = {
        .size = sizeof process,
        .program = args.items[0],
        .argv = (const char *const *)args.items,
        .env = (const char *const[]){search, scratch, NULL},
        .user = task->user,
        .network_namespace = task->network_namespace,
        .cgroups = (const char *const *)cgroups.items,
        .launcher = is_confined,
    };
    return host->processes->start(host, call, task, &process);
}

static bool stop(void *self, OrchCall *call, const char *run_id, int signal)
{
    const Qemu *driver = self;
    for (Button button = 0; button < (signal ? BUTTON_UNLESS_SIGNAL : BUTTON_KINDS); button++) {
        ORCH_AUTO_FREE char *link = link_path(driver, run_id, button);
        char monitor[PATH_MAX] = "";
        if (readlink(link, monitor, sizeof monitor - 1) > 0)
            return command(driver, call, run_id, monitor, "system_powerdown") || !is_running(driver, call, run_id);
    }
    return driver->host->processes->signal(driver->host, call, run_id, signal ?: SIGINT);
}

/* On SIGTERM qemu cuts the guest off at once, but leaves its disk images whole. */
static bool kill_run(void *self, OrchCall *call, const char *run_id)
{
    const Qemu *driver = self;
    const OrchHost *host = driver->host;
    if (!host->processes->signal(host, call, run_id, SIGTERM))
        return false;
    for (int64_t until_ms = orch_monotonic_ms() + FLUSH_MS;
         orch_monotonic_ms() < until_ms && is_running(driver, call, run_id);)
        poll(NULL, 0, STEP_MS);
    return host->processes->kill(host, call, run_id);
}

static bool remove_run(void *self, OrchCall *call, const char *run_id)
{
    const Qemu *driver = self;
    for (Button button = 0; button < BUTTON_KINDS; button++) {
        ORCH_AUTO_FREE char *link = link_path(driver, run_id, button);
        if (unlink(link) != 0 && errno != ENOENT)
            return orch_fail_for_now(call, ORCH_FAILED, "cannot remove %s: %s", link, strerror(errno));
    }
    return orch_run_remove(driver->host, call, run_id);
}

static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = task_schema,
        .joins_network_namespace = true,
        .supervised = true,
        .probe = probe,
        .start = start,
        .stop = stop,
        .kill = kill_run,
        .remove = remove_run,
        .confined = true,
    };
    return orch_equal(id, ORCH_DRIVER) ? &driver : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "qemu",
    .version = PLUGIN_VERSION,
    .summary = "Runs a virtual machine from a disk image.",
    .settings = settings_schema,
    .create = create,
    .destroy = free,
    .interface = find_interface,
};
