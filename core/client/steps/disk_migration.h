/* Fetches a migrating disk from the node that had the allocation's predecessor, by way of the servers. */
#pragma once

#include "client/context/runners.h"

/* Whether the allocation's tasks must wait for their disk. The first call sends for it, and the allocation is woken
 * when it has come or been given up. Either way a task event says so. */
bool disk_migration_is_awaited(AllocRunner *runner);
/* Gives it up, if it is under way. `runner->migration` is NULL once nothing more is being written. */
void disk_migration_cancel(AllocRunner *runner);
/* Only once the workers have stopped. Accepts NULL. */
void disk_migration_free(DiskMigration *migration);
