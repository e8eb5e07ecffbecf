/* Requests to a Docker engine. libcurl is loaded only once there is an engine to ask. Any thread. */
#pragma once

#include <errno.h>
#include <stdatomic.h>

#include "orch/task.h"
#include "orch/util/json.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

/* What a consumer returns to end a stream early, as a success. */
#define CONSUMED_ENOUGH SIZE_MAX

enum {
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409,
};

typedef struct {
    const char *endpoint;        /* unix://PATH, or tcp://, http:// or https:// and HOST:PORT */
    const char *ca, *cert, *key; /* files; NULL without TLS */
    atomic_int api_minor;        /* of the version 1.N agreed on; 0 until then */
    atomic_bool is_podman;
} Engine;

/* Is shown all of a stream that it has not used yet, and returns how much of that it uses now. */
typedef size_t Consumer(void *context, const char *bytes, size_t size);

/* A zeroed one is a plain GET. */
typedef struct {
    const char *method;
    const json_t *body;
    FILE *upload; /* a tar archive, instead of a body */
    const char *header;
    Consumer *consume; /* takes a successful answer as it arrives */
    void *context;
    int64_t timeout_ms, silence_ms; /* for all of it, and between bytes; 0 for none */

    /* The outcome. */
    long status; /* 0 if there was no answer */
    bool timed_out;
    json_t *json;
    char *rest; /* what the consumer left */
    size_t rest_size;
    char message[ORCH_MESSAGE_MAX / 2]; /* why it failed */
} Request;

void request_free(Request *request);
#define AUTO_REQUEST __attribute__((cleanup(request_free)))

bool engine_check_endpoint(const Engine *engine, OrchCall *call);
/* The process that listens on its unix socket, or 0 if that is not known. */
pid_t engine_pid(const Engine *engine);
/* Agrees on a version of the API anew, and leaves the engine's description of itself in the request. */
bool engine_negotiate(Engine *engine, OrchCall *call, Request *request);
/* Fails the call unless the engine answers with success. A caller may go on regardless, by the request's status. */
bool engine_request(Engine *engine, OrchCall *call, Request *request, const char *path_format, ...) ORCH_PRINTF(4, 5);

/* A bare connection, for the requests after which the engine stops speaking HTTP. */
typedef struct {
    void *handle;
    int fd; /* to poll */
} Connection;

bool connection_open(Engine *engine, OrchCall *call, Connection *connection);
/* Neither blocks. They return a count, 0 if they would have to wait, or -1 once the connection has ended. */
ssize_t connection_send(Connection *connection, const char *bytes, size_t size);
ssize_t connection_receive(Connection *connection, char *bytes, size_t size);
void connection_close(Connection *connection);

/* Output without a terminal comes in frames, each of one stream: 1 is stdout, 2 stderr, 3 the engine's own errors. */
enum {
    FOLLOWER_MISSED_THE_END = 3, /* its exit status, if what the engine missed may be lost */
    FRAME_HEADER_BYTES = 8,
};

static inline size_t frame_size(const char *header)
{
    const unsigned char *bytes = (const unsigned char *)header;
    return (size_t)bytes[4] << 24 | (size_t)bytes[5] << 16 | (size_t)bytes[6] << 8 | bytes[7];
}

/* Reads a time as the engine writes it, by RFC 3339. Returns 0 if it is not one, or is before 1970. */
int64_t engine_time_ns(const char *text);
