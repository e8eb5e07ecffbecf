/* The keys that jobs for Podman have besides Docker's, or write in another way. */
#include <assert.h>
#include <ctype.h>
#include <inttypes.h>

#include "drivers/oci/oci.h"

#define KEY(name, type, text, ...) ORCH_FIELD(name, ORCH_FIELD_##type, .help = text, __VA_ARGS__)

enum {
    KEYS_MAX = 96,
    MB_SHIFT = 20,
};

static const OrchField *const auth[] = {
    KEY("username", STRING, "The account at the registry."),
    KEY("password", STRING, "Its password or token."),
    KEY("email", STRING, "Has no effect."),
    KEY("server_address", STRING, "Has no effect."),
    KEY("tls_verify", BOOL, "false needs a `registry` block from the operator."),
    NULL,
};

static const OrchField *const logging[] = {
    KEY("type", STRING, "A logging driver that keeps the output in files."),
    KEY("driver", STRING, "Another name for type."),
    KEY("config", STRING_MAP, "Its options. The task's `logs` block takes their place."),
    KEY("options", STRING_MAP, "Podman's name for config."),
    NULL,
};

static const OrchField *const podman_keys[] = {
    KEY("auth", BLOCK, "Credentials for the registry.", .fields = auth),
    KEY("logging", BLOCK, "How the output is kept.", .fields = logging),
    KEY("devices", ANY, "Devices of the host to pass in: blocks, or strings of the form HOST:CONTAINER:PERMISSIONS."),
    KEY("shm_size", STRING, "The size of /dev/shm, in bytes or such as 64m."),
    KEY("working_dir", STRING, "Podman's name for work_dir."),
    KEY("tmpfs", STRINGS, "Paths that get a tmpfs, which starts with what the image has there."),
    KEY("init_path", STRING, "The driver's own init takes its place."),
    KEY("memory_reservation", STRING, "A soft limit, such as 100m, up to the memory in resources."),
    KEY("memory_swap", STRING, "Only the task's memory limit, since it gets no swap."),
    KEY("memory_swappiness", INT, "Changes nothing, since it gets no swap."),
    KEY("userns", STRING, "Only host."),
    KEY("apparmor_profile", STRING, "Only unconfined."),
    KEY("selinux_opts", STRINGS, "Only disable."),
    KEY("socket", STRING, "Only default."),
    KEY("os", STRING, "Only linux."),
    KEY("arch", STRING, "Is refused."),
    KEY("variant", STRING, "Is refused."),
};

const OrchField *oci_task_schema[KEYS_MAX];

__attribute__((constructor)) static void join_schemas(void)
{
    size_t count = ORCH_COUNT_OF(podman_keys);
    memcpy(oci_task_schema, podman_keys, sizeof podman_keys);
    for (OrchSchema field = orch_container_fields; *field; field++) {
        bool is_replaced = false;
        for (size_t i = 0; i < ORCH_COUNT_OF(podman_keys); i++)
            is_replaced |= orch_equal(podman_keys[i]->name, (*field)->name);
        assert(count + 1 < KEYS_MAX);
        if (!is_replaced)
            oci_task_schema[count++] = *field;
    }
}

/* Gives 0 for a key that is absent. */
static bool read_size(OrchCall *call, const OrchValue *config, const char *key, int64_t *bytes)
{
    static const char units[] = "bkmg";
    const char *text = orch_get_nonempty(config, key) ?: "0", *rest = orch_parse_number(text, bytes);
    const char *unit = rest ? strchr(units, *rest ? tolower((unsigned char)*rest) : 'b') : NULL;
    if (unit && strlen(rest) <= 1 && !__builtin_mul_overflow(*bytes, INT64_C(1) << 10 * (unit - units), bytes))
        return true;
    return orch_fail(call, ORCH_INVALID, "%s must be a number of bytes, or a size such as 64m, not \"%s\"", key, text);
}

static bool decode_memory(OrchCall *call, OrchContainer *container)
{
    const OrchTask *task = container->task;
    const char *swap = orch_get_string(task->config, "memory_swap");
    int64_t soft, with_swap = -1;
    if (!read_size(call, task->config, "memory_reservation", &soft) ||
        (!orch_equal(swap, "-1") && !read_size(call, task->config, "memory_swap", &with_swap)))
        return false;
    if (with_swap && with_swap != container->memory_mb << MB_SHIFT)
        return refuse_key(call, "memory_swap", swap, "a task gets no swap; ask for memory_max in its `resources`");
    if (soft > task->memory_mb << MB_SHIFT)
        return orch_fail(call, ORCH_INVALID, "memory_reservation must not be above the task's memory of %" PRId64 " MB",
                         task->memory_mb);
    if (soft)
        container->memory_soft_mb = soft >> MB_SHIFT ?: 1;
    return true;
}

bool podman_decode(OrchCall *call, Plan *plan)
{
    const OrchValue *config = plan->container.task->config;
    const char *image = orch_get_string(config, "image");
    if (orch_skip_prefix(image, "oci-archive:") || orch_skip_prefix(image, "docker-archive:"))
        return refuse_key(call, "image", image, "put the archive in local/, and name it in `load`");
    ORCH_EACH (item, orch_get(config, "selinux_opts"))
        if (!orch_equal(item->string, "disable"))
            return refuse_key(call, "selinux_opts", item->string, "it applies no label");
    ORCH_EACH (item, orch_get(config, "tmpfs"))
        if (strchr(item->string, ':'))
            return refuse_key(call, "tmpfs", item->string, "for options, use a `mount` block of the type tmpfs");
    return read_size(call, config, "shm_size", &plan->sandbox.shm_bytes) && decode_memory(call, &plan->container);
}
