/* Tells a running task that its files have changed, as each template's change_mode says. Pending notices are derived
 * from the stored progress, so a new agent gives those that the old one did not. */
#pragma once

#include "client/context/runners.h"

typedef struct TemplateChanges TemplateChanges;

/* Borrows the task. */
TemplateChanges *template_changes_new(TaskRunner *runner, const Task *task);
/* Returns whether it has work in flight. */
bool template_changes_advance(TemplateChanges *changes);
void template_changes_free(TemplateChanges *changes);
