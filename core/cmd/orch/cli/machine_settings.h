/* How the command line reaches the agent of a machine that `cluster init` or `cluster join` has set up. */
#pragma once

#include "base/data/error.h"
#include "base/data/string_map.h"

/* ORCH_CONFIG_DIR, else /etc/orch.d. */
const char *machine_config_dir(void);
/* Adds what this user may read of them, by variable: ADDR, CACERT, and on a server TOKEN. */
void machine_settings_read(StringMap *settings);
/* Only the owner of the files can read the token. */
MUST_USE Error *machine_settings_write(const StringMap *settings);
