/* The node's metadata as operators change it while the agent runs. Changes outlive the agent, and win over its
 * configuration. */
#pragma once

#include "client/internal.h"

/* Blocks. */
MUST_USE Error *meta_load(Client *client);
void meta_overlay(const NodeMeta *meta, StringMap *map);

/* Owns the error. */
typedef void MetaSaved(void *context, Error *error);
/* `changes` maps each key to a string, or to null to remove it. After an error, `done` is not called. */
MUST_USE Error *meta_apply(Client *client, const Value *changes, MetaSaved *done, void *context);
/* An object with Meta, Dynamic and Static. */
void meta_write_json(const Client *client, JsonWriter *json);
