/* A two-way run of bytes between a client and its server, made of calls, so that the server can speak first without
 * dialling. The client keeps one long poll waiting for bytes from the server, and sends its own by one call at a
 * time. Any failed call closes the channel: nothing is repeated, and nothing is lost in silence. */
#pragma once

#include "base/data/buf.h"
#include "net/rpc/rpc.h"

/* Only a server may give a greeting that starts with this word. */
#define CHANNEL_OF_SERVER "server"

typedef struct Channel Channel;

/* None is called from inside a function of this header. */
typedef struct {
    /* Appends what waits to be sent, if anything, stopping once `out` has about `limit` bytes. What one call appends
     * arrives in one piece. */
    void (*fill)(void *context, Buf *out, size_t limit);
    /* An error closes the channel. */
    Error *(*received)(void *context, const void *data, size_t size);
    /* Owns the reason. The channel has been freed. */
    void (*closed)(void *context, Error *reason);
    /* On the dialling end, if it is not NULL: the server has accepted the channel. */
    void (*opened)(void *context);
} ChannelUser;

/* Opens a channel on a connection of its own. The server's ChannelAccept gets the greeting. */
Channel *channel_dial(uv_loop_t *loop, const char *address, const char *greeting, const ChannelUser *user,
                      void *context);
/* Says that `fill` has something. */
void channel_wake(Channel *channel);
/* Frees the channel, without calling `closed`. Not from the user's callbacks. Accepts NULL. */
void channel_close(Channel *channel);

typedef struct ChannelListener ChannelListener;
/* Returns the context for the new channel's callbacks. */
typedef void *ChannelAccept(void *context, Channel *channel, const char *greeting, bool from_server);

ChannelListener *channel_listen(uv_loop_t *loop, RpcServer *server, const ChannelUser *user, ChannelAccept *accept,
                                void *context);
/* Calls `closed` for each channel that is left. */
void channel_listener_free(ChannelListener *listener);
