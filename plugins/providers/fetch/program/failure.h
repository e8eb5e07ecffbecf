/* How the parts of orch-fetch fail. Every OrchCall in this program is that of an OrchLocalCall. */
#pragma once

#include "orch/util/wait.h"

/* Puts what was being done before the message of the call's failure. Returns false. */
bool fail_within(OrchCall *call, const char *format, ...) ORCH_PRINTF(2, 3);
/* Fails with "cannot WHAT" and the cause in errno. */
bool fail_to(OrchCall *call, const char *what);
/* Writes all of it, or fails. */
bool write_all(OrchCall *call, int fd, const char *name, const void *data, size_t size);
