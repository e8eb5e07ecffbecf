/* The starter device plugin: offers two make-believe cards, which a task asks for with `device "card" {}` in its
 * resources. A real one would find its units in /sys, or ask their vendor's library. */
#include <orch/device.h>

#define RESOURCE "starter/card/model-1"

static const struct {
    const char *id, *path;
} cards[] = {{"left", "/dev/zero"}, {"right", "/dev/full"}};

enum {
    CARD_COUNT = sizeof cards / sizeof *cards
};

/* Called before the node registers, and from time to time after that. */
static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    /* A job's constraint reads this as ${device.attr.memory}. */
    static const char *const attributes[] = {"memory=8 GiB", NULL};
    (void)self, (void)call;
    for (size_t i = 0; i < CARD_COUNT; i++) {
        const OrchUnit unit = {.size = sizeof unit,
                               .resource = RESOURCE,
                               .id = cards[i].id,
                               .attributes = attributes,
                               .origin = ORCH_PROBED,
                               .source = cards[i].path};
        facts->unit(facts, &unit);
    }
    return true;
}

/* Called before each start of a task that has some of those units. */
static bool prepare(void *self, OrchCall *call, const OrchDeviceRequest *request, OrchGrant *grant)
{
    (void)self;
    for (const OrchUnitName *const *unit = request->units; *unit; unit++) {
        size_t i = 0;
        while (i < CARD_COUNT && strcmp(cards[i].id, (*unit)->id) != 0)
            i++;
        if (i == CARD_COUNT)
            return orch_fail(call, ORCH_NOT_FOUND, "there is no card \"%s\"", (*unit)->id);
        char inside[32];
        snprintf(inside, sizeof inside, "/dev/card-%s", cards[i].id);
        const OrchDeviceNode node = {sizeof node, cards[i].path, inside, "rw"};
        grant->node(grant, &node);
    }
    grant->variable(grant, "CARD_MODEL=model-1");
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchFingerprint fingerprint = {.size = sizeof fingerprint, .probe = probe};
    static const OrchDevice device = {.size = sizeof device, .prepare = prepare};
    if (strcmp(id, ORCH_FINGERPRINT) == 0)
        return &fingerprint;
    return strcmp(id, ORCH_DEVICE) == 0 ? &device : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Offers two make-believe cards.",
    .interface = find_interface,
};
