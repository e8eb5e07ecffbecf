/* The SDK's structs as value trees, in which they cross to and from an isolated plugin. */
#pragma once

#include "plugin/facts.h"

typedef struct Layout Layout;
extern const Layout task_layout, command_layout, run_status_layout, usage_layout, driver_layout;

/* What an unpacked struct points to, besides the tree that it came from. */
typedef VEC(void *) Blocks;
void blocks_free(Blocks *blocks);
#define AUTO_BLOCKS CLEANUP(blocks_free)

Value *marshal(const Layout *layout, const void *from);
/* Sets the struct's size and each member of the layout; those that are absent or of the wrong kind become zero. */
void unmarshal(const Layout *layout, const Value *value, void *to, Blocks *blocks);

Value *marshal_facts(const Facts *facts);
/* Reports them all again. */
void replay_facts(const Value *value, OrchFacts *to);
