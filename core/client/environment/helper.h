/* Runs a program that works for the client, such as a CNI plugin. It runs under a shim, so that neither it nor its
 * children outlive a cancelled call or the agent. */
#pragma once

#include "base/data/buf.h"
#include "base/loop/call.h"

typedef struct {
    const char *shim_path;
    const char *const *argv; /* a bare name is looked for on the PATH of `env` */
    const char *const *env;
    const char *input;

    Buf output, errors;
    int exit_code;
} Helper;

/* Blocks. An exit code other than 0 is not an error here. */
MUST_USE Error *helper_run(Helper *helper, Call *call);
void helper_free(Helper *helper);
#define AUTO_HELPER CLEANUP(helper_free)
