/* Messages between an agent and the helper process of an isolated plugin: each is one value tree, on a stream socket.
 *
 * The control socket, which the helper has as HELPER_CONTROL_FD, takes new channels to the helper, and brings back log
 * lines and hints. A channel carries one call at a time: a request, any reports of progress, and an answer. Shutting a
 * channel for writing cancels its call. */
#pragma once

#include "base/data/value.h"
#include "orch/call.h"

enum {
    HELPER_CONTROL_FD = 3,
    MESSAGE_MOST_FDS = 4,
};

typedef struct {
    int fds[MESSAGE_MOST_FDS];
    size_t count;
} MessageFds;

/* `fds` may be NULL. While it waits, `call`, unless NULL, can cancel it. */
MUST_USE Error *message_send(int socket, OrchCall *call, const Value *message, const MessageFds *fds);
/* The message is a map. ERROR_UNAVAILABLE if the other end has gone; ERROR_INVALID if what it sent is no message;
 * ERROR_CANCELED only before a message has begun. Without `fds`, descriptors are dropped. */
MUST_USE Error *message_receive(int socket, OrchCall *call, Value **message, MessageFds *fds);
void message_fds_close(MessageFds *fds);

/* A map with the key "type", which names a request or another kind of message. */
Value *message_new(const char *type);
/* These read a member of the wrong kind as absent: NULL or 0. */
const char *message_text(const Value *map, const char *key);
int64_t message_int(const Value *map, const char *key);
/* Leaves the key out for NULL. */
void message_set_text(Value *map, const char *key, const char *text);
