/* What the waiting work asks for, by job and by kind of node, for the metrics that autoscalers follow. */
#pragma once

#include "broker/broker.h"

/* Zeros if it does not wait for room or a quota, or if no broker watches the state. */
Amounts job_waiting_amounts(const JobEntry *job);

typedef struct {
    const Node *node; /* one of the nodes of a datacenter, class and pool; NULL for the work that no kind suits */
    Amounts amounts;
} NodeKindDemand;
typedef VEC(NodeKindDemand) NodeKindDemands;

/* Work counts under each kind of node that its datacenters, pool and constraints on those and the class allow. Valid
 * until the state changes. The caller frees the array. */
NodeKindDemands broker_demands_by_node_kind(const Broker *broker);
