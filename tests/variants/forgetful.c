/* A leader that answers everyone, but never hears back of a plan. While its data folder has the file "lose-plans",
 * they do not reach the log. While it has "lose-completions", they are applied. The file "refuse-downs" has the log
 * refuse to mark nodes down, once, as it does during a handover that then fails. */
#include <unistd.h>

#include "server/parts.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker chooses these names. */
void __real_leader_submit(Leader *leader, const void *action, Committed *done, void *context);
void __wrap_leader_submit(Leader *leader, const void *action, Committed *done, void *context);

void __wrap_leader_submit(Leader *leader, const void *action, Committed *done, void *context)
{
    const char *folder = leader->server->options.config->data_dir;
    AUTO_FREE char *plans = xasprintf("%s/lose-plans", folder), *completions = xasprintf("%s/lose-completions", folder);
    bool is_plan = record_type(action) == &plan_type;
    AUTO_FREE char *downs = xasprintf("%s/refuse-downs", folder);
    if (record_type(action) == &update_nodes_type && unlink(downs) == 0) {
        AUTO_OUTCOME Outcome outcome = {.refusal = error_not_leading()};
        if (done)
            done(context, &outcome);
        return;
    }
    if (!is_plan || access(plans, F_OK) != 0)
        __real_leader_submit(leader, action, is_plan && access(completions, F_OK) == 0 ? NULL : done, context);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
