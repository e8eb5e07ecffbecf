/* The blocks of a job file that do not map one to one onto their field tables. */
#pragma once

#include "lang/hcl/decode.h"
#include "model/job/job.h"

/* What a job or group hands down to its tasks. */
typedef struct {
    Vault *vault;
    VEC(Secret *) secrets;
} Heritage;

typedef struct {
    HclDecoder decoder;
    Heritage job, group;     /* of the blocks being read */
    VEC(Group *) lone_tasks; /* a group for each task that stands directly in the job */
    const char *shorthand;   /* of the constraint or affinity being read: its operator, */
    const HclValue *operand; /* and the value that was given with it */
} JobDecoder;

/* For the decoder in a JobDecoder. */
extern const HclRules job_block_rules[];
