/* The ports that a task's config names. */
#include "orch/util/ports.h"

#include "orch/util/text.h"

const OrchPort *orch_port_find(OrchCall *call, const OrchTask *task, const char *key, const char *label)
{
    for (const OrchPort *const *port = task->ports; *port; port++)
        if (orch_equal((*port)->label, label))
            return *port;
    orch_fail(call, ORCH_INVALID, "%s: no network block has a port \"%s\"", key, label);
    return NULL;
}

int orch_port_mapped(OrchCall *call, const OrchValue *item)
{
    char *end;
    long number = strtol(item->string, &end, 10);
    if (*end || number < 1 || number > 65535)
        return orch_fail(call, ORCH_INVALID, "port_map: %s must be from 1 to 65535, not \"%s\"", item->key,
                         item->string);
    return (int)number;
}
