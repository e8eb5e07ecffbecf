/* The Task API: the agent's API on a socket in a task's secrets folder, which needs no network and no certificate. */
#pragma once

#include "base/loop/acceptor.h"
#include "client/context/runners.h"

/* Makes the socket, in place of any other. Blocks. */
MUST_USE Error *task_api_listen(const char *task_dir, int *fd);
/* Takes that socket. */
Acceptor *task_api_accept(AllocRunner *runner, int fd);
