/* What the holder of a token may do. Everywhere here NULL rights, which is what there is without ACLs, allow all. */
#pragma once

#include "model/cluster/acl.h"
#include "model/cluster/alloc.h"

/* A record, so that what outlasts a request can share it. Unlike others it is renewed in place when policies change. */
typedef struct {
    Record record;
    VEC(AclPolicy *) policies;
    AclToken *token; /* NULL unless it is a stored token's */
    Alloc *alloc;    /* NULL unless it is a task's, or with no task the node's that fetches a disk for it */
    char *task;
    const Strings *shared_variables; /* borrowed, for a task: patterns of the paths that all may read */
} Rights;
extern const Type rights_type;

static inline bool rights_are_total(const Rights *rights)
{
    return !rights || (rights->token && rights->token->kind == TOKEN_MANAGEMENT);
}

/* `name` is a namespace, volume or pool, and NULL where the realm has none. With NULL for a name or for a variable's
 * path, the answer is whether the capability may be held for any. A NULL capability stands for any. */
bool rights_allow(const Rights *rights, Realm realm, const char *name, const char *path, const char *capability);

/* The same for a permission as routes write it: alternatives between bars, each a namespace's capability such as
 * "read-job", or REALM:CAPABILITY, or "management", or "known" for whoever has a token or any anonymous policy. */
bool rights_permit(const Rights *rights, const char *permission, const char *name, const char *path);
/* The refusal that names what is missing, or NULL. */
MUST_USE Error *rights_demand(const Rights *rights, const char *permission, const char *name, const char *path);

bool workload_includes(const AclWorkload *workload, const Alloc *alloc, const char *task);
