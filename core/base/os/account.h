/* Looks up the system's users. This may block on a directory service. */
#pragma once

#include <sys/types.h>

#include "base/data/error.h"
#include "base/data/vec.h"

typedef struct {
    uid_t uid;
    gid_t gid;
    VEC(gid_t) groups;
    char *name, *home;
    bool has_entry;
} Account;

/* `user` is USER or USER:GROUP, each a name or a number. A number needs no entry in the system's tables. */
MUST_USE Error *account_find(const char *user, Account *account);
/* Nobody is in a group that does not exist. */
MUST_USE Error *account_is_in_group(const Account *account, const char *group, bool *is_member);
void account_free(Account *account);
#define AUTO_ACCOUNT CLEANUP(account_free)
