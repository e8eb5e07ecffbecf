/* A join token: ORCH1-ROLE-DIGEST-SECRET. The digest pins the cluster's authority, and the secret is that of an ACL
 * token, which gives the role and the time limit. */
#pragma once

#include "base/data/error.h"
#include "base/data/id.h"

typedef struct {
    bool is_for_server;
    char digest[65]; /* the SHA-256 of the authority's file, in hex */
    Id secret;
} JoinToken;

/* White space around it does not count. No error quotes it. */
MUST_USE Error *join_token_parse(const char *text, JoinToken *token);
char *join_token_format(const JoinToken *token);
void join_token_pin(JoinToken *token, const char *authority);
