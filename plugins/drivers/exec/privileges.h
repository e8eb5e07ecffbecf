/* Who an exec task runs as, and with which capabilities. */
#pragma once

#include "drivers/exec/words.h"
#include "orch/driver.h"

/* Checks allow_caps, denied_host_uids and denied_host_gids. */
bool privileges_check_settings(OrchCall *call, const OrchValue *settings);
/* Adds the launcher's options for them, and the task's environment as the launcher wants it. */
bool privileges_describe(const OrchHost *host, const OrchValue *settings, OrchCall *call, const OrchTask *task,
                         Words *args, Words *env);
