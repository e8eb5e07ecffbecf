/* Signals by the names that job files and users give them. */
#pragma once

#include "base/data/error.h"

/* Takes "SIGHUP", "HUP" or "hup". */
MUST_USE Error *signal_parse(const char *name, int *signal);
