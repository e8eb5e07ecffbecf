/* The keys of a container task's config, and of the settings that its drivers share. */
#include "orch/util/container.h"

#define KEY(name, type, text, ...) ORCH_FIELD(name, ORCH_FIELD_##type, .help = text, __VA_ARGS__)

static const OrchField *const auth[] = {
    KEY("username", STRING, "The account at the registry."),
    KEY("password", STRING, "Its password or token."),
    KEY("email", STRING, "Its address, for a registry that asks."),
    KEY("server_address", STRING, "The registry that the account is for."),
    NULL,
};

const OrchField *const orch_container_logging_fields[] = {
    KEY("type", STRING, "The engine's logging driver."),
    KEY("driver", STRING, "Another name for type."),
    KEY("config", STRING_MAP, "That driver's options."),
    NULL,
};

static const OrchField *const volume_driver[] = {
    KEY("name", STRING, "The engine's volume driver."),
    KEY("options", STRING_MAP, "Its options."),
    NULL,
};

static const OrchField *const volume_options[] = {
    KEY("no_copy", BOOL, "Do not fill a new volume from the image."),
    KEY("labels", STRING_MAP, "Labels for a new volume."),
    KEY("driver_config", BLOCK, "What makes a new volume.", .fields = volume_driver),
    NULL,
};

static const OrchField *const bind_options[] = {
    KEY("propagation", STRING, "How mounts beneath it spread, such as rslave."),
    NULL,
};

static const OrchField *const tmpfs_options[] = {
    KEY("size", INT, "In bytes."),
    KEY("mode", INT, "The permissions of its root."),
    NULL,
};

static const OrchField *const mount[] = {
    KEY("type", STRING, "bind, volume or tmpfs.", .fallback = "volume"),
    KEY("target", STRING, "The path in the container.", .required = true),
    KEY("source", STRING, "A path, from the task's folder, or a volume's name."),
    KEY("readonly", BOOL, "Forbid writing."),
    KEY("bind_options", BLOCK, "For the type bind.", .fields = bind_options),
    KEY("volume_options", BLOCK, "For the type volume.", .fields = volume_options),
    KEY("tmpfs_options", BLOCK, "For the type tmpfs.", .fields = tmpfs_options),
    NULL,
};

static const OrchField *const device[] = {
    KEY("host_path", STRING, "The device.", .required = true),
    KEY("container_path", STRING, "Its path in the container, if that differs."),
    KEY("cgroup_permissions", STRING, "Some of r, w and m.", .fallback = "rwm"),
    NULL,
};

static const OrchField *const healthchecks[] = {
    KEY("disable", BOOL, "Do not run the image's own health check."),
    NULL,
};

const OrchField *const orch_container_fields[] = {
    KEY("image", STRING, "The image to run.", .required = true),
    KEY("image_pull_timeout", DURATION, "How long a pull may take."),
    KEY("force_pull", BOOL, "Pull even if the node has the image."),
    KEY("load", STRING, "An archive in local/ to take the image from."),
    KEY("auth", BLOCK, "Credentials for the registry.", .fields = auth),
    KEY("auth_soft_fail", BOOL, "Pull without credentials if they cannot be had, or do not work."),

    KEY("entrypoint", STRINGS, "Replaces the image's entry point."),
    KEY("command", STRING, "Replaces the image's command."),
    KEY("args", STRINGS, "Its arguments."),
    KEY("work_dir", STRING, "The folder to run in."),
    KEY("init", BOOL, "Run a small init as the first process."),
    KEY("interactive", BOOL, "Keep the standard input open."),
    KEY("tty", BOOL, "Give it a terminal."),
    KEY("labels", STRING_MAP, "Labels for the container."),
    KEY("logging", BLOCK, "How the engine keeps the output.", .fields = orch_container_logging_fields),
    KEY("healthchecks", BLOCK, "The image's health check.", .fields = healthchecks),
    KEY("runtime", STRING, "One of the operator's allow_runtimes."),

    KEY("ports", STRINGS, "Labels of the ports to publish."),
    KEY("port_map", STRING_MAP, "Labels of ports to publish, each with its number in the container."),
    KEY("network_mode", STRING, "bridge, host, none, container:NAME, or the name of a network."),
    KEY("network_aliases", STRINGS, "Further names on that network."),
    KEY("ipv4_address", STRING, "Its address on that network."),
    KEY("ipv6_address", STRING, "Its IPv6 address on that network."),
    KEY("advertise_ipv6_address", BOOL, "Register its services with its IPv6 address."),
    KEY("mac_address", STRING, "Its hardware address."),
    KEY("hostname", STRING, "Its host name."),
    KEY("extra_hosts", STRINGS, "Entries for /etc/hosts, as NAME:ADDRESS."),
    KEY("dns_servers", STRINGS, "Name servers."),
    KEY("dns_search_domains", STRINGS, "Domains to search."),
    KEY("dns_options", STRINGS, "Options of the resolver."),

    KEY("volumes", STRINGS, "Paths to bind, as SOURCE:TARGET or SOURCE:TARGET:OPTIONS."),
    KEY("volume_driver", STRING, "Makes relative sources in volumes the names of this driver's volumes."),
    KEY("mount", BLOCKS, "A path, volume or tmpfs to mount.", .fields = mount),
    KEY("mounts", BLOCKS, "The same as mount.", .fields = mount),
    KEY("devices", BLOCKS, "Devices of the host to pass in.", .fields = device),
    KEY("readonly_rootfs", BOOL, "Forbid writing to the image's files."),
    KEY("storage_opt", STRING_MAP, "Options for the engine's storage driver."),
    KEY("shm_size", INT, "The size of /dev/shm in bytes."),

    KEY("cpu_hard_limit", BOOL, "Use no more than its share of the CPUs even when they are idle."),
    KEY("cpu_cfs_period", INT, "The microseconds over which that is measured.", .fallback = "100000"),
    KEY("cpuset_cpus", STRING, "The CPUs to run on, unless it has reserved cores."),
    KEY("memory_hard_limit", INT, "A limit in MB above the memory in resources, which becomes a soft one."),
    KEY("pids_limit", INT, "The most processes and threads."),
    KEY("oom_score_adj", INT, "From 0 to 1000: how readily the kernel kills it for memory."),
    KEY("ulimit", STRING_MAP, "Limits by name, each as N or SOFT:HARD."),
    KEY("sysctl", STRING_MAP, "Kernel parameters of its namespaces."),

    KEY("privileged", BOOL, "Lift its confinement. Needs allow_privileged."),
    KEY("cap_add", STRINGS, "Capabilities to add, from the operator's allow_caps."),
    KEY("cap_drop", STRINGS, "Capabilities to take away."),
    KEY("security_opt", STRINGS, "Security options, such as no-new-privileges."),
    KEY("group_add", STRINGS, "Further groups for its user."),
    KEY("pid_mode", STRING, "A process namespace to share. Needs allow_privileged."),
    KEY("ipc_mode", STRING, "An IPC namespace to share. Needs allow_privileged."),
    KEY("uts_mode", STRING, "host shares the host's name. Needs allow_privileged."),
    KEY("userns_mode", STRING, "host turns off the remapping of users. Needs allow_privileged."),
    KEY("cgroupns", STRING, "host or private."),

    KEY("container_exists_attempts", INT, "Has no effect."),
    KEY("isolation", STRING, "Has no effect."),
    NULL,
};

const OrchField *const orch_container_auth_fields[] = {
    KEY("config", STRING, "A file of credentials, as `docker login` writes."),
    KEY("helper", STRING, "The NAME of a program docker-credential-NAME to ask."),
    NULL,
};
