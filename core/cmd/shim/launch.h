/* Makes the process of a run. */
#pragma once

#include <sys/types.h>

#include "cmd/shim/spec.h"

/* Returns its pid, or -1. It records itself in SHIM_FD_STATUS, and then becomes what `spec` describes, or writes why
 * not to `error_fd` and exits. `output` is its standard output and error, or -1 to keep the shim's. */
pid_t launch(const Spec *spec, const int output[2], int error_fd);
/* To be called once `error_fd` has been closed by the process. */
void launch_finish(void);
