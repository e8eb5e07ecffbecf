/* A task's own /etc/hosts and /etc/resolv.conf, as files for a sandbox or a runtime to mount. They are kept in
 * OrchHost.data_dir, where no task can replace them. The lists are of strings, as in a task's config, and may be NULL.
 */
#pragma once

#include "orch/host.h"
#include "orch/task.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

/* The job's `hostname`; else, in a group with a namespace, a name that its containers share; else NULL. */
char *orch_container_hostname(const OrchTask *task);
/* Sets `text` to that of the file `base`, or with NULL to localhost; then `extra_hosts`, each "NAME:ADDRESS" as for
 * Docker; and last the host name, at this address or else on loopback. */
bool orch_hosts_text(OrchCall *call, const char *base, const char *hostname, const char *address,
                     const OrchValue *extra_hosts, char **text);
/* Writes that text, with no base, for the task's host name or else the node's. Returns the file's path. */
char *orch_etc_hosts(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchValue *extra_hosts);
/* Sets `text` to that of the file `base`, in which each list that has items takes the place of the lines of its kind.
 * NULL stands for the node's file or, if that names only systemd-resolved's stub, which no other network namespace can
 * reach, for the one with the stub's own servers. */
bool orch_resolv_conf_text(OrchCall *call, const char *base, const OrchValue *servers, const OrchValue *searches,
                           const OrchValue *options, char **text);
/* Writes that text, with OrchTask.resolv_conf as its base. Returns the file's path. A driver that has no such keys in
 * its config needs only OrchTask.resolv_conf. */
char *orch_etc_resolv_conf(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchValue *servers,
                           const OrchValue *searches, const OrchValue *options);
/* For the driver's remove. Succeeds if there are no such files. */
bool orch_etc_remove(const OrchHost *host, OrchCall *call, const char *run_id);

ORCH_END_C
