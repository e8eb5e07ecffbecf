/* orch-nvml prints what NVIDIA's management library says of each card, and of each partition of one, as JSON:
 *
 *     {"cards": [{"index": "0", "uuid": ..., "node": "/dev/nvidia0", "model": ..., "attributes": {...}, "problem":
 * ...}]}
 *     {"problem": WHY THE LIBRARY DOES NOT START}
 *     {"absent": WHY IT DOES NOT LOAD}
 *
 * It is a program of its own because the library is large, can hang with a card, and while it is open keeps a card from
 * being reset. Its one argument is where to find the library if the loader does not. */
#include <dlfcn.h>

#include "orch/util/json.h"
#include "orch/util/text.h"

/* From the library's reference. The first three are results of its functions. */
enum {
    SUCCESS = 0,
    GPU_IS_LOST = 15,
    RESET_REQUIRED = 16,
    UNCORRECTED_ERRORS = 1,
    SINCE_THE_DRIVER_LOADED = 0,
    SM_CLOCK = 1,
    MEMORY_CLOCK = 2,
    TEXT_BYTES = 96,
};

typedef void *Card;

typedef struct {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} PciInfo;

static void *library;

/* Evaluates to the function's result, or to -1 if the library is too old to have it. */
#define CALL(name, Parameters, ...)                                                                                    \
    ({                                                                                                                 \
        int(*function) Parameters = dlsym(library, name);                                                              \
        function ? function(__VA_ARGS__) : -1;                                                                         \
    })

static json_t *describe_error(const char *what, int code)
{
    const char *(*describe)(int) = dlsym(library, "nvmlErrorString");
    return describe ? json_sprintf("%s: %s", what, describe(code)) : json_sprintf("%s: error %d", what, code);
}

static json_t *get_text(const char *name, Card card)
{
    char text[TEXT_BYTES + 1] = "";
    return CALL(name, (Card, char *, unsigned), card, text, TEXT_BYTES) == SUCCESS ? json_string(text) : NULL;
}

/* NULL if the card is healthy, as far as it tells. */
static json_t *find_problem(Card card, int memory_result)
{
    unsigned corrected, uncorrected, pending = 0, failed = 0;
    unsigned long long errors = 0;
    if (memory_result == GPU_IS_LOST || memory_result == RESET_REQUIRED)
        return describe_error("it does not answer", memory_result);
    CALL("nvmlDeviceGetRemappedRows", (Card, unsigned *, unsigned *, unsigned *, unsigned *), card, &corrected,
         &uncorrected, &pending, &failed);
    if (failed)
        return json_string("it could not replace faulty rows of its memory");
    if (!pending)
        CALL("nvmlDeviceGetRetiredPagesPendingStatus", (Card, unsigned *), card, &pending);
    if (pending)
        return json_string("it must be reset, to stop using faulty memory");
    CALL("nvmlDeviceGetTotalEccErrors", (Card, int, int, unsigned long long *), card, UNCORRECTED_ERRORS,
         SINCE_THE_DRIVER_LOADED, &errors);
    return errors ? json_sprintf("it has had %llu uncorrected memory errors since it was last reset", errors) : NULL;
}

/* Those of a whole card, under the names that Nomad's NVIDIA plugin gives them. */
static json_t *card_attributes(Card card)
{
    json_t *attributes = json_object();
    char version[TEXT_BYTES + 1] = "";
    int major, minor;
    unsigned number;
    unsigned long long bar1[3];
    PciInfo pci;
    if (CALL("nvmlSystemGetDriverVersion", (char *, unsigned), version, TEXT_BYTES) == SUCCESS)
        json_object_set_new(attributes, "driver_version", json_string(version));
    if (CALL("nvmlDeviceGetCudaComputeCapability", (Card, int *, int *), card, &major, &minor) == SUCCESS)
        json_object_set_new(attributes, "compute_capability", json_sprintf("%d.%d", major, minor));
    if (CALL("nvmlDeviceGetPowerManagementLimit", (Card, unsigned *), card, &number) == SUCCESS)
        json_object_set_new(attributes, "power", json_sprintf("%u W", number / 1000));
    if (CALL("nvmlDeviceGetBAR1MemoryInfo", (Card, void *), card, bar1) == SUCCESS)
        json_object_set_new(attributes, "bar1", json_sprintf("%llu MiB", bar1[0] >> 20));
    if (CALL("nvmlDeviceGetMaxClockInfo", (Card, int, unsigned *), card, SM_CLOCK, &number) == SUCCESS)
        json_object_set_new(attributes, "cores_clock", json_sprintf("%u MHz", number));
    if (CALL("nvmlDeviceGetMaxClockInfo", (Card, int, unsigned *), card, MEMORY_CLOCK, &number) == SUCCESS)
        json_object_set_new(attributes, "memory_clock", json_sprintf("%u MHz", number));
    if (CALL("nvmlDeviceGetPciInfo_v3", (Card, PciInfo *), card, &pci) == SUCCESS)
        json_object_set_new(attributes, "pci_bus_id", json_sprintf("%.*s", (int)sizeof pci.bus_id, pci.bus_id));
    return attributes;
}

/* `part` is the card itself, or a partition of it. Takes the index. */
static json_t *describe(Card card, Card part, json_t *index)
{
    unsigned long long memory[3]; /* total, free and used */
    int result = CALL("nvmlDeviceGetMemoryInfo", (Card, void *), part, memory);
    json_t *attributes = card_attributes(card);
    if (result == SUCCESS)
        json_object_set_new(attributes, "memory", json_sprintf("%llu MiB", memory[0] >> 20));
    unsigned minor;
    bool has_node = part == card && CALL("nvmlDeviceGetMinorNumber", (Card, unsigned *), card, &minor) == SUCCESS;
    return json_pack("{so so* so* so* so so*}", "index", index, "uuid", get_text("nvmlDeviceGetUUID", part), "node",
                     has_node ? json_sprintf("/dev/nvidia%u", minor) : NULL, "model",
                     get_text("nvmlDeviceGetName", part), "attributes", attributes, "problem",
                     find_problem(card, result));
}

static void add_card(json_t *cards, unsigned index)
{
    Card card, part;
    int result = CALL("nvmlDeviceGetHandleByIndex_v2", (unsigned, Card *), index, &card);
    if (result != SUCCESS) {
        json_array_append_new(cards, json_pack("{so so}", "index", json_sprintf("%u", index), "problem",
                                               describe_error("it does not answer", result)));
        return;
    }
    json_array_append_new(cards, describe(card, card, json_sprintf("%u", index)));
    unsigned most = 0;
    CALL("nvmlDeviceGetMaxMigDeviceCount", (Card, unsigned *), card, &most);
    for (unsigned at = 0; at < most; at++)
        if (CALL("nvmlDeviceGetMigDeviceHandleByIndex", (Card, unsigned, Card *), card, at, &part) == SUCCESS)
            json_array_append_new(cards, describe(card, part, json_sprintf("%u:%u", index, at)));
}

static json_t *ask(const char *path)
{
    library = dlopen("libnvidia-ml.so.1", RTLD_LAZY) ?: path ? dlopen(path, RTLD_LAZY) : NULL;
    if (!library)
        return json_pack("{so}", "absent", json_string(dlerror()) ?: json_string("it is not installed"));
    unsigned count = 0;
    int result = CALL("nvmlInit_v2", (void));
    if (result == SUCCESS)
        result = CALL("nvmlDeviceGetCount_v2", (unsigned *), &count);
    if (result != SUCCESS)
        return json_pack("{so}", "problem", describe_error("NVIDIA's library does not start", result));
    json_t *cards = json_array();
    for (unsigned index = 0; index < count; index++)
        add_card(cards, index);
    CALL("nvmlShutdown", (void));
    return json_pack("{so}", "cards", cards);
}

int main(int argc, char **argv)
{
    json_auto_t *answer = ask(argc > 1 ? argv[1] : NULL);
    return json_dumpf(answer, stdout, JSON_COMPACT) != 0;
}
