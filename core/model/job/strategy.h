/* How a group's allocations are replaced: on an update, on a drain, and when their node is cut off. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    int64_t stagger_ns, max_parallel, min_healthy_time_ns, healthy_deadline_ns, progress_deadline_ns, canary;
    char *health_check;
    bool auto_revert, auto_promote;
} UpdateStrategy;

typedef struct {
    Record record;
    int64_t max_parallel, min_healthy_time_ns, healthy_deadline_ns;
    char *health_check;
} MigrateStrategy;

typedef struct {
    Record record;
    int64_t lost_after_ns, stop_on_client_after_ns;
    bool replace;
    char *reconcile;
} DisconnectStrategy;

extern const Type update_strategy_type, migrate_strategy_type, disconnect_strategy_type;
