/* Which platforms' images a machine can run. */
#pragma once

#include "orch/util/json.h"

/* `machine` is as uname gives it, and `platform` has "os", "architecture" and maybe "variant". Returns 0 for the best
 * match, more for one that also runs, and -1 for one that does not. */
int platform_rank(const char *machine, const json_t *platform);
/* Such as "linux/arm/v7". */
char *platform_name(const json_t *platform);
/* That of the machine's best match. */
char *platform_of_machine(const char *machine);
