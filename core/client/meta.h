/* The node's metadata as operators change it while the agent runs. Changes outlive the agent, and win over its
 * configuration. */
#pragma once

#include "client/operations.h"

/* Blocks. */
MUST_USE Error *meta_load(Client *client);
void meta_overlay(const NodeMeta *meta, StringMap *map);

/* `changes` maps each key to a string, or to null to remove it. `done` gets what meta_write_json gives. */
MUST_USE Error *meta_apply(Client *client, const Value *changes, OperationDone *done, void *context);
/* An object with Meta, Dynamic and Static. */
void meta_write_json(const Client *client, JsonWriter *json);
