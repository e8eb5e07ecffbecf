/* The steps between fork and exec. */
#pragma once

#include "cmd/shim/spec.h"

/* Turns the calling process into the one that `spec` describes, or writes why not to `error_fd` and exits. `output` is
 * its standard output and error, or -1 to keep the shim's. It records itself in SHIM_FD_STATUS first. */
_Noreturn void launch(const Spec *spec, const int output[2], int error_fd);
