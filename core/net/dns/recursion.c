/* Each try has a socket and a random id of its own, and takes only a reply that has both that id and the question. */
#include "net/dns/recursion.h"

#include <errno.h>

#include "base/data/id.h"
#include "base/loop/alarm.h"
#include "base/os/descriptors.h"
#include "base/os/file.h"
#include "net/dns/query.h"

enum {
    TRY_TIMEOUT_MS = 2000,
    FLAG_ANSWER = 0x80, /* in the header's third byte */
};

struct Recursion {
    uv_loop_t *loop;
    const Recursors *recursors;
    size_t tried;
    bool over_tcp;
    char callers_id[2];
    size_t question_size;
    Buf query, unsent, reply;
    int fd;
    uv_poll_t *poll;
    Alarm *next_try;
    RecursionDone *done;
    void *context;
};

static void end_try(Recursion *recursion)
{
    handle_free(TAKE(recursion->poll));
    close_pointee(&recursion->fd);
    recursion->fd = -1;
    buf_free(&recursion->unsent);
    buf_free(&recursion->reply);
}

static void give_up_try(Recursion *recursion)
{
    end_try(recursion);
    alarm_set(recursion->next_try, 0);
}

static bool reply_fits(const Recursion *recursion)
{
    const Buf *reply = &recursion->reply, *query = &recursion->query;
    return reply->size >= DNS_HEADER_BYTES + recursion->question_size && !memcmp(reply->data, query->data, 2) &&
           reply->data[2] & FLAG_ANSWER &&
           !memcmp(reply->data + DNS_HEADER_BYTES, query->data + DNS_HEADER_BYTES, recursion->question_size);
}

static void take_reply(Recursion *recursion)
{
    Buf *reply = &recursion->reply;
    DnsCode code = reply_fits(recursion) ? reply->data[3] & 0xf : DNS_SERVER_FAILURE;
    if (!reply_fits(recursion) && !recursion->over_tcp) {
        buf_resize(reply, 0); /* Anyone can send a datagram, and the true one may follow. */
    } else if (code == DNS_SERVER_FAILURE || code == DNS_REFUSED) {
        give_up_try(recursion);
    } else {
        memcpy(reply->data, recursion->callers_id, 2);
        recursion->done(recursion->context, reply);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)events;
    Recursion *recursion = poll->data;
    Buf *unsent = &recursion->unsent, *reply = &recursion->reply;
    ssize_t size = unsent->size ? send(recursion->fd, unsent->data, unsent->size, MSG_NOSIGNAL)
                                : recv(recursion->fd, buf_room(reply, UINT16_MAX), UINT16_MAX, 0);
    if (status < 0 || size <= 0) {
        if (status < 0 || !size || errno != EAGAIN)
            give_up_try(recursion);
        return;
    }
    if (unsent->size) {
        buf_consume(unsent, (size_t)size);
        uv_poll_start(poll, unsent->size ? UV_WRITABLE : UV_READABLE, on_ready);
        return;
    }
    buf_resize(reply, reply->size + (size_t)size);
    if (recursion->over_tcp) {
        ByteReader reader = {.at = reply->data, .left = reply->size};
        size_t whole = (size_t)bytes_read_number(&reader, 2);
        if (reader.overrun || reader.left < whole)
            return;
        buf_consume(reply, 2);
        buf_resize(reply, whole);
    }
    take_reply(recursion);
}

static bool connect_to(Recursion *recursion, const SocketAddress *address)
{
    int kind = (recursion->over_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int fd = recursion->fd = socket(address->any.sa_family, kind, 0);
    AUTO_FREE uv_poll_t *poll = NEW(uv_poll_t);
    if (fd < 0 || !descriptor_is_within(fd, SHARE_OF_USERS) ||
        (connect(fd, &address->any, address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6) &&
         errno != EINPROGRESS) ||
        uv_poll_init(recursion->loop, poll, fd))
        return false;
    recursion->poll = TAKE(poll);
    recursion->poll->data = recursion;
    return !uv_poll_start(recursion->poll, UV_WRITABLE, on_ready);
}

static void try_next(void *context)
{
    Recursion *recursion = context;
    end_try(recursion);
    if (recursion->tried == recursion->recursors->count) {
        recursion->done(recursion->context, NULL);
        return;
    }
    random_bytes(recursion->query.data, 2);
    if (recursion->over_tcp)
        buf_add_number(&recursion->unsent, recursion->query.size, 2);
    buf_add(&recursion->unsent, recursion->query.data, recursion->query.size);
    if (connect_to(recursion, &recursion->recursors->items[recursion->tried++]))
        alarm_set(recursion->next_try, TRY_TIMEOUT_MS);
    else
        give_up_try(recursion);
}

Recursion *recursion_start(uv_loop_t *loop, const Recursors *recursors, const Buf *query, bool over_tcp,
                           RecursionDone *done, void *context)
{
    DnsQuery read;
    dns_query_read(query->data, query->size, &read);
    Recursion *recursion = NEW(Recursion);
    *recursion = (Recursion){.loop = loop,
                             .recursors = recursors,
                             .over_tcp = over_tcp,
                             .callers_id = {query->data[0], query->data[1]},
                             .question_size = read.question_size,
                             .fd = -1,
                             .next_try = alarm_new(loop, try_next, recursion),
                             .done = done,
                             .context = context};
    buf_add(&recursion->query, query->data, query->size);
    alarm_set(recursion->next_try, 0);
    return recursion;
}

void recursion_free(Recursion *recursion)
{
    if (!recursion)
        return;
    end_try(recursion);
    alarm_free(recursion->next_try);
    buf_free(&recursion->query);
    free(recursion);
}
