/* A third party's fingerprinter, for the tests: it reports whatever its settings say. */
#include "orch/fingerprint.h"

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("resource", ORCH_FIELD_STRING, .help = "The name of a resource."),
    ORCH_FIELD("amount", ORCH_FIELD_INT, .help = "How much of it there is."),
    ORCH_FIELD("address", ORCH_FIELD_STRING, .help = "An address on the network \"extra\"."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    (void)call;
    *self = (void *)settings;
    return true;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)call;
    const char *resource = orch_get_string(self, "resource"), *ip = orch_get_string(self, "address");
    if (resource)
        facts->resource(facts, resource, orch_get_int(self, "amount"), ORCH_PROBED, "its settings");
    if (ip)
        facts->address(facts, &(OrchAddress){.size = sizeof(OrchAddress), .network = "extra", .address = ip});
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchFingerprint table = {.size = sizeof table, .probe = probe};
    return strcmp(id, ORCH_FINGERPRINT) == 0 ? &table : NULL;
}

#ifndef NAME
#define NAME "echo"
#endif

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD, .name = NAME,
    .version = "1",   .settings = settings_schema,
    .create = create, .interface = find_interface,
};
