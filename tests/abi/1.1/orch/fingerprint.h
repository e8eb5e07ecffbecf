/* Fingerprinters tell the cluster what a node is and has. Each fact says where it came from. */
#pragma once

#include "orch/plugin.h"

#define ORCH_FINGERPRINT "orch.fingerprint/1"

typedef enum OrchOrigin {
    ORCH_PROBED,     /* The source is the file or system call that was read. */
    ORCH_ESTIMATED,  /* The source is what the guess rests on. */
    ORCH_OVERRIDDEN, /* The source is the operator's setting. */
} OrchOrigin;

/* An address on which tasks' ports may be opened. */
typedef struct OrchAddress {
    size_t size;
    const char *network; /* "default", or the name of a host_network. The first address of each is preferred. */
    const char *device;
    const char *address; /* IPv4 or IPv6, without a prefix length. */
    const char *mac;     /* Optional. */
    int64_t speed_mbits;
    OrchOrigin origin;
    const char *source; /* Why this one was chosen. */
} OrchAddress;

/* One unit of a device, such as one GPU. Since 1.1. */
typedef struct OrchUnit {
    size_t size;
    const char *resource; /* "vendor/type/model", which a task asks for with a `device` block. */
    /* The same from probe to probe, and no other unit's of that vendor and type on this node. It has no comma. */
    const char *id;
    /* Optional: "NAME=value", for ${device.attr.NAME}. A quantity has its unit: "80 GiB", "700 W" or "1980 MHz". */
    const char *const *attributes;
    const char *problem; /* NULL while it is healthy. Otherwise why not, and no task is given it. */
    /* Optional: "NAME=value" for every task of the node, whatever its job says, unless its own units set that name. It
     * is for a runtime that hands units out by a variable. */
    const char *default_variable;
    OrchOrigin origin;
    const char *source;
} OrchUnit;

/* Takes the facts of one probe, which replace all those of the last. Valid, on the calling thread, until probe
 * returns. The host copies every argument. */
typedef struct OrchFacts OrchFacts;
struct OrchFacts {
    size_t size;
    /* Jobs read it as ${attr.NAME}. A name that starts with "unique." differs from node to node. */
    void (*attribute)(OrchFacts *facts, const char *name, const char *value, OrchOrigin origin, const char *source);
    /* The node's total, before anything is reserved: of ORCH_CPU_MHZ, ORCH_MEMORY_MB or ORCH_DISK_MB, or of a countable
     * resource named "vendor/type/model", which a task asks for with a `device` block. */
    void (*resource)(OrchFacts *facts, const char *name, int64_t amount, OrchOrigin origin, const char *source);
    /* A CPU that tasks may reserve, by the kernel's number for it. */
    void (*core)(OrchFacts *facts, int32_t id);
    void (*address)(OrchFacts *facts, const OrchAddress *address);
    /* Something that the operator should know, though the probe could go on. */
    void (*warn)(OrchFacts *facts, const char *message);
    /* Since 1.1. In place of `resource`, for units that can be told apart. See also orch/device.h. */
    void (*unit)(OrchFacts *facts, const OrchUnit *unit);
};

typedef struct OrchFingerprint {
    size_t size;
    /* Called before the node registers, from time to time after that, and after OrchHost.facts_changed. A failure is
     * shown with the node, so its message should name the setting that overrides the probe.
     * Thread: a worker; one probe at a time. */
    bool (*probe)(void *self, OrchCall *call, OrchFacts *facts);
} OrchFingerprint;

/* Reports an attribute whose value is a number. */
static inline void orch_attribute_int(OrchFacts *facts, const char *name, int64_t value, OrchOrigin origin,
                                      const char *source)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)value);
    facts->attribute(facts, name, text, origin, source);
}

static inline ORCH_PRINTF(2, 3) void orch_warn(OrchFacts *facts, const char *format, ...)
{
    char message[ORCH_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    facts->warn(facts, message);
}
