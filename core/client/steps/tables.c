/* The order of the steps. */
#include "client/steps/tables.h"

/* Prepared when the first task is to start. */
const RunnerStep *const alloc_steps[] = {
    &folders_step,        /* kept after its end, for the logs */
    &folder_access_step,  /* who may enter them, and the mounts for secrets */
    &predecessors_step,   /* those that it replaces must stop first */
    &disk_migration_step, /* the data of a predecessor on another node */
    &sticky_disk_step,    /* or of one on this node */
    &volumes_step,        /* those that a plugin mounts */
    &network_step,        /* its namespace and resolv.conf */
    &services_step,       /* their registrations and checks */
    &restart_turn_step,   /* among its group's, after a template has changed */
    NULL,
};

/* Prepared after the allocation's, and before the driver starts the task. */
const RunnerStep *const task_steps[] = {
    &devices_step,          /* whose variables the rest may use */
    &identities_step,       /* from the servers */
    &vault_step,            /* its token, for which it shows one */
    &credential_files_step, /* of those two, and the socket of the Task API */
    &secret_blocks_step,    /* which the rest may refer to */
    &config_check_step,     /* before a long download */
    &payload_step,          /* of a dispatched job */
    &artifacts_step,        /* which may bring templates */
    &templates_step,        /* which may set variables */
    &task_user_step,        /* which may come from those */
    &task_network_step,     /* if its driver asks for one, by a config that may too */
    NULL,
};
