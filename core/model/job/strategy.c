/* The field tables of the update, migrate and disconnect blocks. */
#include "model/job/strategy.h"

/* clang-format off */
const Type update_strategy_type = TYPE(UpdateStrategy,
    FIELD(UpdateStrategy, stagger_ns, DURATION, 1, "Stagger", .file = "stagger", .flags = FIELD_OPTIONAL, .default_number = 30 * SECOND),
    FIELD(UpdateStrategy, max_parallel, INT, 2, "MaxParallel", .file = "max_parallel", .flags = FIELD_OPTIONAL, .default_number = 1),
    FIELD(UpdateStrategy, health_check, STRING, 3, "HealthCheck", .file = "health_check", .default_text = "checks"),
    FIELD(UpdateStrategy, min_healthy_time_ns, DURATION, 4, "MinHealthyTime", .file = "min_healthy_time", .flags = FIELD_OPTIONAL, .default_number = 10 * SECOND),
    FIELD(UpdateStrategy, healthy_deadline_ns, DURATION, 5, "HealthyDeadline", .file = "healthy_deadline", .flags = FIELD_OPTIONAL, .default_number = 5 * MINUTE),
    FIELD(UpdateStrategy, progress_deadline_ns, DURATION, 6, "ProgressDeadline", .file = "progress_deadline", .flags = FIELD_OPTIONAL, .default_number = 10 * MINUTE),
    FIELD(UpdateStrategy, canary, INT, 7, "Canary", .file = "canary", .flags = FIELD_OPTIONAL),
    FIELD(UpdateStrategy, auto_revert, BOOL, 8, "AutoRevert", .file = "auto_revert", .flags = FIELD_OPTIONAL),
    FIELD(UpdateStrategy, auto_promote, BOOL, 9, "AutoPromote", .file = "auto_promote", .flags = FIELD_OPTIONAL));

const Type migrate_strategy_type = TYPE(MigrateStrategy,
    FIELD(MigrateStrategy, max_parallel, INT, 1, "MaxParallel", .file = "max_parallel", .flags = FIELD_OPTIONAL, .default_number = 1),
    FIELD(MigrateStrategy, health_check, STRING, 2, "HealthCheck", .file = "health_check", .default_text = "checks"),
    FIELD(MigrateStrategy, min_healthy_time_ns, DURATION, 3, "MinHealthyTime", .file = "min_healthy_time", .flags = FIELD_OPTIONAL, .default_number = 10 * SECOND),
    FIELD(MigrateStrategy, healthy_deadline_ns, DURATION, 4, "HealthyDeadline", .file = "healthy_deadline", .flags = FIELD_OPTIONAL, .default_number = 5 * MINUTE));

const Type disconnect_strategy_type = TYPE(DisconnectStrategy,
    FIELD(DisconnectStrategy, lost_after_ns, DURATION, 1, "LostAfter", .file = "lost_after", .flags = FIELD_OPTIONAL),
    FIELD(DisconnectStrategy, stop_on_client_after_ns, DURATION, 2, "StopOnClientAfter", .file = "stop_on_client_after", .flags = FIELD_OPTIONAL),
    FIELD(DisconnectStrategy, replace, BOOL, 3, "Replace", .file = "replace", .flags = FIELD_OPTIONAL, .default_number = true),
    FIELD(DisconnectStrategy, reconcile, STRING, 4, "Reconcile", .file = "reconcile", .default_text = "best_score"));
/* clang-format on */
