/* Version numbers, and ranges of them such as ">= 1.2, < 2" or "~> 1.4". */
#pragma once

#include "base/data/error.h"

MUST_USE Error *version_range_validate(const char *range);

/* Under `semver`, a pre-release is ordered like any other version. Otherwise it is only in a range that
 * names a pre-release of the same version. What is not a version is in no range. */
bool version_in_range(const char *version, const char *range, bool semver);
