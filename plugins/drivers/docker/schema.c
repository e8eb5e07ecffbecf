/* The keys of the plugin's settings. */
#include "drivers/docker/docker.h"

#define KEY(name, type, text, ...) ORCH_FIELD(name, ORCH_FIELD_##type, .help = text, __VA_ARGS__)

static const OrchField *const tls[] = {
    KEY("ca", STRING, "The file of the authority that signed the engine's certificate."),
    KEY("cert", STRING, "The file of the agent's certificate."),
    KEY("key", STRING, "The file of its key."),
    NULL,
};

static const OrchField *const dangling[] = {
    KEY("enabled", BOOL, "Remove this agent's containers that belong to no task.", .fallback = "true"),
    KEY("dry_run", BOOL, "Only log them."),
    KEY("period", DURATION, "How often to look.", .fallback = "5m"),
    KEY("creation_grace", DURATION, "How old they must be.", .fallback = "5m"),
    NULL,
};

static const OrchField *const gc[] = {
    KEY("image", BOOL, "Remove the images that this agent fetched, once unused.", .fallback = "true"),
    KEY("image_delay", DURATION, "How long they must be unused.", .fallback = "3m"),
    KEY("container", BOOL, "Remove a container when its task has ended.", .fallback = "true"),
    KEY("dangling_containers", BLOCK, "Stray containers.", .fields = dangling),
    NULL,
};

static const OrchField *const volumes[] = {
    KEY("enabled", BOOL, "Let tasks mount any path or device of the host, and the engine's volumes."),
    KEY("selinuxlabel", STRING, "A label, such as z, for the paths that are bound."),
    NULL,
};

const OrchField *const docker_settings_schema[] = {
    KEY("endpoint", STRING, "The engine. By default DOCKER_HOST, or else unix:///var/run/docker.sock."),
    KEY("tls", BLOCK, "For an endpoint on the network.", .fields = tls),
    ORCH_CONTAINER_SETTINGS,
    KEY("allow_runtimes", STRINGS, "The runtimes that tasks may name. By default runc and nvidia."),
    KEY("volumes", BLOCK, "What tasks may mount.", .fields = volumes),
    KEY("extra_labels", STRINGS, "Patterns of the names, such as job_name, to label containers with."),
    KEY("logging", BLOCK, "How the engine keeps output, unless the task says.",
        .fields = orch_container_logging_fields),
    KEY("disable_log_collection", BOOL, "Leave the output with the engine."),
    KEY("gc", BLOCK, "What is cleared away.", .fields = gc),
    KEY("infra_image", STRING, "Has no effect."),
    KEY("infra_image_pull_timeout", DURATION, "Has no effect."),
    KEY("nvidia_runtime", STRING, "Has no effect."),
    NULL,
};
