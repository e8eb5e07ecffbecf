/* What tasks use, as the API reports it. */
#pragma once

#include "client/context/runners.h"
#include "orch/abilities.h"

typedef struct {
    char *task;
    Id run;
    OrchUsage totals;
    double user_percent, system_percent, mhz; /* a percentage is of one core */
    int64_t time_ns;
} TaskUsage;
typedef VEC(TaskUsage) TaskUsages;

/* Nothing samples a task while nobody asks, so its CPU figures are averages since it was last asked, or started. */
void usages_add(TaskUsages *usages, TaskRunner *task, const OrchUsage *totals, int64_t now_ns);
/* The answer to /v1/client/allocation/ID/stats. */
void usages_write_json(JsonWriter *json, const TaskUsages *usages);
void usages_free(TaskUsages *usages);
