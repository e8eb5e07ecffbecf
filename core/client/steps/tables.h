/* The steps of an allocation and of a task. To add one, write its file, declare it here and give it a row. */
#pragma once

#include "client/context/runners.h"
#include "client/steps/walk.h"

extern const RunnerStep *const alloc_steps[], *const task_steps[];

extern const RunnerStep folders_step, folder_access_step, predecessors_step, disk_migration_step, sticky_disk_step,
    volumes_step, network_step, services_step, restart_turn_step;
extern const RunnerStep devices_step, config_check_step, payload_step, identities_step, vault_step,
    credential_files_step, secret_blocks_step, artifacts_step, templates_step, task_user_step, task_network_step;
