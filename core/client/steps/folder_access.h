/* Who may enter an allocation's folder and its tasks' secrets.
 *
 * The folder is the agent's alone. A task with a root of its own starts inside it, and so needs no way through it,
 * whichever users it becomes. The user of a task that sees the host's files is let in by an ACL; the secrets of the
 * other tasks are then closed to that user, each in the way that its driver allows. */
#pragma once

#include "client/context/runners.h"

typedef struct FolderAccess FolderAccess;

/* What the allocation needs, as far as its tasks' users are known by now. The node must have been described. */
FolderAccess *folder_access_new(const AllocRunner *runner);
/* For a folder that has been made. Sets up the secrets folders too. Blocks; any thread; safe to repeat. */
MUST_USE Error *folder_access_apply(const FolderAccess *access);
/* Accepts NULL. */
void folder_access_free(FolderAccess *access);

/* Whether the task's user is known only once its environment is. */
bool task_user_is_interpolated(const Task *task);
