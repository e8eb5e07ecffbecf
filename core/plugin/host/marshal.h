/* Turns the arguments and results of a method into value trees, in which they cross to and from an isolated plugin.
 * They are plain structs with field tables: see MEMBER in model/record/record.h. */
#pragma once

#include "model/record/record.h"
#include "plugin/isolate/message.h"

/* Whether a field of this kind can cross. */
bool marshal_knows(FieldKind kind);

/* In both, a NULL type has no fields. Descriptors travel beside the tree, in `fds`: at most MESSAGE_MOST_FDS in a call.
 */
Value *marshal(const Type *type, const void *from, MessageFds *fds);
/* Sets each field, to a copy that struct_clear frees. Those that are absent or of the wrong kind become zero or empty.
 */
void unmarshal(const Type *type, const Value *value, void *to, const MessageFds *fds);
