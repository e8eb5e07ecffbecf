/* Bounds the memory of all the bodies that are on their way in to a listener. Both structs start zeroed. */
#pragma once

#include "base/macros.h"

typedef struct {
    size_t bytes;
    bool has_large_body;
} Intake;

/* One request's part of it. */
typedef struct {
    size_t bytes;
    bool is_large;
} IntakeShare;

/* Whether the body may grow by `size`. If not, release the share. */
bool intake_claim(Intake *intake, IntakeShare *share, size_t size);
/* The body is no longer on its way in. It may be called again. */
void intake_release(Intake *intake, IntakeShare *share);
