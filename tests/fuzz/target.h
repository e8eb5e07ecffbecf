/* What each fuzz target defines. It aborts when it finds a fault. */
#pragma once

#include "base/data/macros.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); /* NOLINT(readability-identifier-naming) */
