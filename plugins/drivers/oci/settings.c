/* The plugin's settings. */
#include <arpa/inet.h>

#include "drivers/oci/oci.h"
#include "orch/util/capabilities.h"

#define KEY(name, type, text, ...) ORCH_FIELD(name, ORCH_FIELD_##type, .help = text, __VA_ARGS__)

static const OrchField *const registry[] = {
    KEY("host", STRING, "As in an image's name, with its port: docker.io for Docker Hub.", .required = true),
    KEY("mirrors", STRINGS, "Hosts, or http:// or https:// addresses, to try first for its images."),
    KEY("ca_file", STRING, "The certificate of a private authority that signed its own."),
    KEY("insecure", BOOL, "Accept any certificate from it, and plain HTTP."),
    NULL,
};

static const OrchField *const gc[] = {
    KEY("image", BOOL, "Remove images, and their layers, once unused.", .fallback = "true"),
    KEY("image_delay", DURATION, "How long they must be unused.", .fallback = "3m"),
    NULL,
};

static const OrchField *const volumes[] = {
    KEY("enabled", BOOL, "Let tasks mount any path or device of the host, and named volumes."),
    NULL,
};

const OrchField *const oci_settings_schema[] = {
    KEY("serves", STRINGS, "Other drivers, such as docker and podman, whose jobs the node is to run with this one."),
    ORCH_CONTAINER_SETTINGS,
    KEY("volumes", BLOCK, "What tasks may mount.", .fields = volumes),
    KEY("registry", BLOCKS, "How to reach one registry.", .fields = registry),
    KEY("certs_dir", STRING, "Has a folder of certificates for each registry, as for Docker.",
        .fallback = "/etc/docker/certs.d"),
    KEY("max_layer_mb", INT, "The most that one layer, or one archive to load, may unpack to.", .fallback = "65536"),
    KEY("max_layer_files", INT, "The most files that it may have.", .fallback = "2000000"),
    KEY("gc", BLOCK, "What is cleared away.", .fields = gc),
    KEY("no_pivot_root", BOOL, "Use the weaker chroot, on a host that runs from an initramfs."),
    NULL,
};

static bool check_registry(OrchCall *call, const OrchValue *block)
{
    const char *host = orch_get_string(block, "host");
    if (!*host || strchr(host, '/'))
        return orch_fail(call, ORCH_INVALID, "registry: host must be a name with an optional port, not \"%s\"", host);
    ORCH_EACH (mirror, orch_get(block, "mirrors")) {
        const char *text = mirror->string;
        const char *rest = orch_skip_prefix(text, "https://") ?: orch_skip_prefix(text, "http://") ?: text;
        if (!*rest || *rest == '/' || strstr(rest, "://") || strpbrk(rest, " ?#@"))
            return orch_fail(call, ORCH_INVALID,
                             "registry: a mirror must be a host or an http:// or https:// address, not \"%s\"", text);
    }
    return true;
}

bool settings_check(OrchCall *call, const OrchValue *settings)
{
    static const char *const limits[] = {"max_layer_mb", "max_layer_files"};
    for (size_t i = 0; i < ORCH_COUNT_OF(limits); i++)
        if (orch_get_int(settings, limits[i]) < 1 || orch_get_int(settings, limits[i]) > INT32_MAX)
            return orch_fail(call, ORCH_INVALID, "%s must be from 1 to %d", limits[i], INT32_MAX);
    ORCH_EACH (name, orch_get(settings, "serves"))
        if (!*name->string || strpbrk(name->string, ", ") || orch_equal(name->string, "oci"))
            return orch_fail(call, ORCH_INVALID, "serves: \"%s\" is not the name of another driver, such as docker",
                             name->string);
    ORCH_EACH (block, orch_get(settings, "registry"))
        if (!check_registry(call, block))
            return false;
    uint64_t allowed;
    return orch_capabilities_read(call, settings, "allow_caps", &allowed);
}

/* It is the first of the subnet. */
char *bridge_address(const OrchHost *host)
{
    ORCH_AUTO_STRINGS OrchStrings parts =
        orch_split(orch_get_string(host->node_settings, "bridge_network_subnet") ?: "", "/");
    struct in_addr address;
    int64_t bits;
    char text[INET_ADDRSTRLEN];
    if (parts.count != 2 || inet_pton(AF_INET, parts.items[0], &address) != 1 ||
        !orch_parse_number(parts.items[1], &bits) || bits < 1 || bits > 31)
        return NULL;
    address.s_addr = htonl((ntohl(address.s_addr) & UINT32_MAX << (32 - bits)) + 1);
    return orch_format("%s", inet_ntop(AF_INET, &address, text, sizeof text));
}
