/* The driver interface: see orch/driver.h and orch/abilities.h. */
#pragma once

#include "orch/abilities.h"
#include "plugin/check/rules.h"

extern const Interface driver_interface;
extern const Rule driver_rules[];

/* What a driver says of itself, such as its `filesystem`. Its functions are not to be called through this. */
const OrchDriver *driver_traits(const Plugin *driver);
bool driver_can_exec(const Plugin *driver);
bool driver_can_ask_for_network(const Plugin *driver);

/* What a driver has asked for, by OrchNetworkRequest. It starts zeroed. */
typedef struct {
    OrchNetworkRequest table;
    char *mode, *advice; /* NULL if it has not asked */
    Strings labels;
    Ints to_ports; /* one for each label */
} NetworkRequest;

void network_request_free(NetworkRequest *request);

/* Each is plugin_call for its namesake in the SDK. */
MUST_USE Error *driver_start(const Plugin *driver, Call *call, const OrchTask *task);
MUST_USE Error *driver_inspect(const Plugin *driver, Call *call, const char *run_id, OrchRunStatus *status);
MUST_USE Error *driver_stop(const Plugin *driver, Call *call, const char *run_id, int signal);
MUST_USE Error *driver_kill(const Plugin *driver, Call *call, const char *run_id);
MUST_USE Error *driver_remove(const Plugin *driver, Call *call, const char *run_id);
MUST_USE Error *driver_list(const Plugin *driver, Call *call, Strings *run_ids);

/* These give ERROR_UNSUPPORTED where the driver lacks the ability. */
MUST_USE Error *driver_signal(const Plugin *driver, Call *call, const char *run_id, int signal);
MUST_USE Error *driver_stats(const Plugin *driver, Call *call, const char *run_id, OrchUsage *usage);
MUST_USE Error *driver_ask_for_network(const Plugin *driver, Call *call, const OrchTask *task, NetworkRequest *request);
MUST_USE Error *driver_exec(const Plugin *driver, Call *call, const OrchTask *task, const OrchCommand *command,
                            int *exit_code);
