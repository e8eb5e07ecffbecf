/* The rows of access control: policies, roles and tokens. */
#pragma once

#include "model/record/record.h"

#define ANONYMOUS_POLICY "anonymous"

/* What a rule is about. The numbers are stored. */
typedef enum {
    REALM_NAMESPACE,
    REALM_VARIABLES,
    REALM_HOST_VOLUME,
    REALM_NODE_POOL,
    REALM_NODE,
    REALM_AGENT,
    REALM_OPERATOR,
    REALM_QUOTA,
    REALM_PLUGIN,
    REALM_SENTINEL,
    REALM_COUNT,
} Realm;
extern const char *const realm_names[];

typedef struct {
    Record record;
    uint8_t realm;
    char *name, *path;    /* patterns, where the realm has names; only variables have a path */
    Strings capabilities; /* with those that they, or a disposition such as "write", imply */
} AclRule;
typedef VEC(AclRule *) AclRules;

/* The tasks that have a policy. An empty member stands for all. */
typedef struct {
    Record record;
    char *namespace_name, *job_id, *group, *task;
} AclWorkload;

typedef struct {
    Record record;
    char *name, *description, *source;
    AclWorkload *workload; /* may be NULL */
    AclRules rules;        /* what the source says */
    int64_t create_index, modify_index;
} AclPolicy;

/* Names a role by its id, or a policy by its name. */
typedef struct {
    Record record;
    char *id, *name;
} AclLink;
typedef VEC(AclLink *) AclLinks;

typedef struct {
    Record record;
    char *id, *name, *description;
    AclLinks policies;
    int64_t create_index, modify_index;
} AclRole;

typedef enum {
    TOKEN_CLIENT,
    TOKEN_MANAGEMENT
} AclTokenKind;
extern const char *const acl_token_kind_names[];

typedef struct {
    Record record;
    char *accessor, *name;
    char *digest; /* of the secret, which is kept nowhere */
    uint8_t kind;
    bool global;
    Strings policies;
    AclLinks roles;
    int64_t create_time_ns, expiry_ns; /* 0: it does not expire */
    int64_t create_index, modify_index;
    Id salt; /* if set, its maker's secret gives the secret again: see secret_derive */
} AclToken;

/* That the first token was given out. It outlasts that token. */
typedef struct {
    Record record;
    int64_t index;
} AclBootstrap;

extern const Type acl_rule_type, acl_policy_type, acl_policy_stub_type, acl_role_link_type, acl_role_type,
    acl_token_type, acl_bootstrap_type;

/* Does nothing if the role is NULL, or is there already. */
void acl_links_add_role(AclLinks *links, const AclRole *role);
