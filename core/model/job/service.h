/* The services that a job offers, and their health checks. */
#pragma once

#include "model/job/integration.h"

typedef struct Connect Connect;

typedef struct {
    Record record;
    int64_t limit, grace_ns;
    bool ignore_warnings;
} CheckRestart;

typedef struct {
    Record record;
    char *name, *type, *command, *path, *protocol, *port, *address_mode, *advertise, *initial_status, *notes,
        *tls_server_name, *method, *grpc_service, *task, *body, *on_update;
    Strings args;
    bool expose, tls_skip_verify, grpc_use_tls;
    int64_t interval_ns, timeout_ns, success_before_passing, failures_before_critical, failures_before_warning;
    Value *header;
    CheckRestart *restart;
} Check;

typedef struct {
    Record record;
    int64_t passing, warning;
} ServiceWeights;

typedef struct {
    Record record;
    char *name, *port, *address_mode, *address, *task, *on_update, *provider, *cluster, *kind;
    Strings tags, canary_tags;
    bool enable_tag_override;
    VEC(Check *) checks;
    CheckRestart *check_restart;
    Connect *connect;
    StringMap meta, canary_meta, tagged_addresses;
    Identity *identity;
    ServiceWeights *weights;
} Service;

/* Whether it can be a label of a name in DNS. */
bool service_name_is_valid(const char *name);

extern const Type connect_type, check_restart_type, check_type, service_weights_type, service_type;
