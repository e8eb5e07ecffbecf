/* The rules for a task and its blocks. */
#include "base/os/signals.h"
#include "model/job/identities.h"
#include "model/job/job_checker.h"

enum {
    MOST_SUGGESTIONS = 100
};

static bool is_signal(const char *name)
{
    int signal;
    AUTO_ERROR Error *error = signal_parse(name, &signal);
    return !error;
}

/* The path starts in a folder that is `depth` levels inside the allocation's. */
static void require_inside(Checker *checker, char *const *member, int depth)
{
    AUTO_STRINGS Strings parts = strings_split(*member, '/');
    VEC_EACH (part, &parts) {
        depth += text_equal(part, "..") ? -1 : !text_equal(part, ".");
        if (depth < 0) {
            refuse(checker, member, "leads out of the allocation's folder: \"%s\"", *member);
            return;
        }
    }
}

static void check_task(Checker *checker, const void *record)
{
    const Task *task = record;
    /* The name becomes that of a folder, beside the shared one. */
    if (require_text(checker, &task->name) &&
        (strpbrk(task->name, "/\\") || strlen(task->name) > 200 || text_equal(task->name, ".") ||
         text_equal(task->name, "..") || text_equal(task->name, "alloc")))
        refuse(checker, &task->name,
               "must have no slash and at most 200 bytes, and cannot be \"alloc\", \".\" or \"..\"");
    if (require_text(checker, &task->driver) && text_after(task->driver, "${"))
        refuse(checker, &task->driver, "must be a driver's name in quotes, not the reference %s", task->driver);
    require_range(checker, &task->kill_timeout_ns, 0, INT64_MAX);
    require_range(checker, &task->shutdown_delay_ns, 0, INT64_MAX);
    if (!text_is_empty(task->kill_signal) && !(text_after(task->kill_signal, "SIG") && is_signal(task->kill_signal)))
        refuse(checker, &task->kill_signal, "must be a signal such as \"SIGINT\", not \"%s\"", task->kill_signal);
    if (value_kind(task->config) != VALUE_NULL && value_kind(task->config) != VALUE_MAP)
        refuse(checker, &task->config, "must be a map, not %s", value_kind_name(task->config->kind));
    if (value_get(task->config, "dynamic"))
        refuse(checker, &task->config, "does not expand dynamic blocks; write NAME = [for x in ... : { ... }] instead");
    require_distinct_labels(checker, &task->actions);
    require_distinct_labels(checker, &task->secrets);
    if (task->identities.count >= MOST_IDENTITIES || task->secrets.count > MOST_SECRETS)
        refuse(checker, NULL, "may have at most %d identity blocks and %d secret blocks", MOST_IDENTITIES,
               MOST_SECRETS);
}

static void check_resources(Checker *checker, const void *record)
{
    const Resources *resources = record;
    require_range(checker, &resources->cores, 0, JOB_MAX_QUANTITY);
    if (resources->cores > 0 && resources->cpu_mhz > 0)
        refuse(checker, &resources->cores, "and \"cpu\" cannot both be set");
    require_range(checker, &resources->cpu_mhz, resources->cores ? 0 : 1, JOB_MAX_QUANTITY);
    bool sound = require_range(checker, &resources->memory_mb, 10, JOB_MAX_QUANTITY);
    /* -1 is "no limit". */
    if (sound && resources->memory_max_mb && resources->memory_max_mb != -1)
        require_range(checker, &resources->memory_max_mb, resources->memory_mb, JOB_MAX_QUANTITY);
    if (sound)
        require_range(checker, &resources->secrets_mb, 0, resources->memory_mb);
    if (resources->disk_mb)
        refuse(checker, &resources->disk_mb, "belongs to the group: write ephemeral_disk { size = %lld }",
               (long long)resources->disk_mb);
    if (resources->networks.count > 1)
        refuse(checker, &resources->networks, "may be given only once; put all ports in one block");
}

static void check_device(Checker *checker, const void *record)
{
    const DeviceRequest *device = record;
    require_text(checker, &device->name);
    require_range(checker, &device->count, 0, JOB_MAX_QUANTITY);
}

static void check_numa(Checker *checker, const void *record)
{
    require_choice(checker, &((const Numa *)record)->affinity, "none, prefer, require");
}

static void check_logs(Checker *checker, const void *record)
{
    const LogSettings *logs = record;
    bool sound = require_range(checker, &logs->max_files, 1, JOB_MAX_QUANTITY);
    sound &= require_range(checker, &logs->max_file_size_mb, 1, JOB_MAX_QUANTITY);
    int64_t needed_mb = saturating_multiply(logs->max_files, logs->max_file_size_mb),
            disk_mb = checker->group->disk->size_mb;
    if (sound && !logs->disabled && needed_mb >= disk_mb)
        refuse(checker, NULL,
               "max_files times max_file_size is %lld MB, which must be less than the ephemeral_disk size of %lld MB",
               (long long)needed_mb, (long long)disk_mb);
}

static void check_lifecycle(Checker *checker, const void *record)
{
    const Lifecycle *lifecycle = record;
    if (require_text(checker, &lifecycle->hook))
        require_choice(checker, &lifecycle->hook, "prestart, poststart, poststop");
}

static void check_dispatch_payload(Checker *checker, const void *record)
{
    require_inside(checker, &((const DispatchPayload *)record)->file, 2);
}

static void check_checksum(Checker *checker, const Artifact *artifact)
{
    static const struct {
        const char *prefix;
        size_t digits;
    } kinds[] = {{"md5:", 32}, {"sha1:", 40}, {"sha256:", 64}, {"sha512:", 128}};
    const char *given = string_map_get(&artifact->options, "checksum");
    if (!given || strstr(given, "${") || text_after(given, "file:"))
        return;
    AUTO_FREE char *checksum = text_trimmed(given);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const char *digits = text_after(checksum, kinds[i].prefix);
        if (digits && strlen(digits) == kinds[i].digits && !digits[strspn(digits, "0123456789abcdefABCDEF")])
            return;
    }
    refuse(checker, &artifact->options,
           ": the checksum must be md5:, sha1:, sha256: or sha512: and that many hexadecimal digits, not \"%s\"",
           given);
}

static void check_artifact(Checker *checker, const void *record)
{
    const Artifact *artifact = record;
    require_text(checker, &artifact->source);
    require_choice(checker, &artifact->mode, "any, file, dir");
    require_inside(checker, &artifact->destination, 1);
    check_checksum(checker, artifact);
}

static void check_volume_mount(Checker *checker, const void *record)
{
    const VolumeMount *mount = record;
    if (require_text(checker, &mount->volume) && !hash_get_text(&checker->volumes, mount->volume)) {
        Suggestion nearest = {.typed = mount->volume};
        for (size_t i = 0; i < MIN(checker->group->volumes.count, MOST_SUGGESTIONS); i++)
            suggestion_offer(&nearest, checker->group->volumes.items[i]->name);
        refuse(checker, &mount->volume, ": the group has no volume \"%s\"%s%s%s", mount->volume,
               nearest.best ? "; did you mean \"" : "", text_or_empty(nearest.best), nearest.best ? "\"?" : "");
    }
    require_choice(checker, &mount->propagation_mode, "private, host-to-task, bidirectional");
    require_choice(checker, &mount->selinux_label, "z, Z");
}

static void check_change_mode(Checker *checker, const Template *block)
{
    require_choice(checker, &block->change_mode, "restart, signal, script, noop");
    if (text_equal(block->change_mode, "script") && !block->change_script)
        refuse(checker, &block->change_mode, "is \"script\", which needs a change_script block");
    if (!text_equal(block->change_mode, "signal"))
        return;
    if (!is_signal(block->change_signal))
        refuse(checker, &block->change_signal, "is not a signal, such as SIGHUP: \"%s\"", block->change_signal);
    if (block->env)
        refuse(checker, &block->change_mode,
               "cannot be \"signal\" with env = true: only a restart changes the environment");
}

static void check_template(Checker *checker, const void *record)
{
    const Template *block = record;
    if (text_is_empty(block->source) && text_is_empty(block->data))
        refuse(checker, NULL, "needs \"data\" or \"source\"");
    else if (!text_is_empty(block->source) && !text_is_empty(block->data))
        refuse(checker, NULL, "has both \"data\" and \"source\"; give one");
    if (require_text(checker, &block->destination))
        require_inside(checker, &block->destination, 1);
    require_inside(checker, &block->source, 1);
    check_change_mode(checker, block);
    const char *perms = text_or(block->perms, "644");
    if (perms[strspn(perms, "01234567")] || strtol(perms, NULL, 8) > 0777)
        refuse(checker, &block->perms, "must be an octal mode of at most 777, such as \"644\", not \"%s\"", perms);
    require_range(checker, &block->uid, -1, UINT32_MAX - 1);
    require_range(checker, &block->gid, -1, UINT32_MAX - 1);
    if (block->splay_ns < 0)
        refuse(checker, &block->splay_ns, "cannot be negative");
}

static void check_template_wait(Checker *checker, const void *record)
{
    const TemplateWait *wait = record;
    if (wait->min_ns < 0 || (wait->max_ns && wait->max_ns < wait->min_ns))
        refuse(checker, &wait->min_ns, "must be from 0 to \"max\"");
}

static void check_change_script(Checker *checker, const void *record)
{
    const ChangeScript *script = record;
    require_text(checker, &script->command);
    if (script->timeout_ns <= 0)
        refuse(checker, &script->timeout_ns, "must be more than 0");
}

static void check_action(Checker *checker, const void *record)
{
    require_text(checker, &((const Action *)record)->command);
}

/* The name becomes part of a variable's, a file's or a reference. */
static void require_word(Checker *checker, char *const *name)
{
    const char *text = text_or_empty(*name);
    if (text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")] || strlen(text) > 128)
        refuse(checker, name, "must have at most 128 letters, digits, _ and -, not \"%s\"", text);
}

static void check_notice(Checker *checker, char *const *change_mode, char *const *change_signal)
{
    require_choice(checker, change_mode, "restart, signal, noop");
    if (text_equal(*change_mode, "signal") && require_text(checker, change_signal) && !is_signal(*change_signal))
        refuse(checker, change_signal, "is not a signal, such as SIGHUP: \"%s\"", *change_signal);
}

/* A service may have one too, which is for Consul. */
static bool is_own_identity(const Task *task, const Identity *identity)
{
    const Identity *each;
    for (size_t at = 0; at < MOST_IDENTITIES && (each = task_identity_at(task, at)); at++)
        if (each == identity)
            return true;
    return false;
}

static void check_identity(Checker *checker, const void *record)
{
    const Identity *identity = record;
    require_inside(checker, &identity->filepath, 1);
    if (!checker->task || !is_own_identity(checker->task, identity))
        return;
    require_word(checker, &identity->name);
    check_notice(checker, &identity->change_mode, &identity->change_signal);
    if (identity->ttl_ns && identity->ttl_ns < SECOND)
        refuse(checker, &identity->ttl_ns, "must be at least 1s");
    if (task_identity_named(checker->task, identity_name(identity)) != identity)
        refuse(checker, &identity->name, "is that of another identity of the task: \"%s\"", identity_name(identity));
    if (identity->ttl_ns && identity->env && !identity->file && !text_equal(identity->change_mode, "restart"))
        caution(checker, &identity->env,
                "gives a token that expires, and only change_mode = \"restart\" would renew it");
}

static void check_vault(Checker *checker, const void *record)
{
    const Vault *vault = record;
    require_word(checker, &vault->cluster);
    /* Unlike an identity's, its signal has a default. */
    if (!text_equal(vault->change_mode, "signal") || !text_is_empty(vault->change_signal))
        check_notice(checker, &vault->change_mode, &vault->change_signal);
}

static void check_secret(Checker *checker, const void *record)
{
    const Secret *secret = record;
    if (require_text(checker, &secret->name))
        require_word(checker, &secret->name);
    if (require_text(checker, &secret->provider))
        require_word(checker, &secret->provider);
    require_text(checker, &secret->path);
    if (text_equal(secret->provider, VAULT_PROVIDER) && !checker->task->vault)
        refuse(checker, &secret->provider, "is \"vault\", which needs a vault block");
}

const RecordRules task_rules[] = {
    {&task_type, check_task},
    {&resources_type, check_resources},
    {&device_request_type, check_device},
    {&numa_type, check_numa},
    {&log_settings_type, check_logs},
    {&lifecycle_type, check_lifecycle},
    {&dispatch_payload_type, check_dispatch_payload},
    {&artifact_type, check_artifact},
    {&volume_mount_type, check_volume_mount},
    {&template_type, check_template},
    {&template_wait_type, check_template_wait},
    {&change_script_type, check_change_script},
    {&action_type, check_action},
    {&identity_type, check_identity},
    {&vault_type, check_vault},
    {&secret_type, check_secret},
    {0},
};
