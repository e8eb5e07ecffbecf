/* A leader that answers everyone, but has trouble with its log while its data folder has one of these files.
 * lose-plans: they do not reach the log. lose-completions: they are applied, and it never hears. refuse-plans: the log
 * refuses them. refuse-downs: it refuses to mark nodes down, once, as it does during a handover that then fails. */
#include <unistd.h>

#include "server/parts.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker chooses these names. */
void __real_leader_submit(Leader *leader, const void *action, Committed *done, void *context);
void __wrap_leader_submit(Leader *leader, const void *action, Committed *done, void *context);

static bool has_file(const Leader *leader, const char *name, bool removes)
{
    AUTO_FREE char *path = xasprintf("%s/%s", leader->server->options.config->data_dir, name);
    return (removes ? unlink(path) : access(path, F_OK)) == 0;
}

void __wrap_leader_submit(Leader *leader, const void *action, Committed *done, void *context)
{
    bool is_plan = record_type(action) == &plan_type;
    if ((is_plan && has_file(leader, "refuse-plans", false)) ||
        (record_type(action) == &update_nodes_type && has_file(leader, "refuse-downs", true))) {
        AUTO_OUTCOME Outcome outcome = {.refusal = error_not_leading()};
        done(context, &outcome);
    } else if (!is_plan || !has_file(leader, "lose-plans", false)) {
        __real_leader_submit(leader, action, is_plan && has_file(leader, "lose-completions", false) ? NULL : done,
                             context);
    }
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
