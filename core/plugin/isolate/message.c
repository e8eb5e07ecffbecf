/* Messages between an agent and the helper process of an isolated plugin. */
#include "plugin/isolate/message.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/loop/call.h"
#include "model/record/record_wire.h"

enum {
    MAGIC = 0x6f726301, /* The last byte is the version, since a helper may be newer than a running agent. */
    LARGEST_MESSAGE_BYTES = 16 << 20,
    /* A message is written in one go, so a pause inside one means that no more will come. */
    STALL_MS = 5000,
};

typedef struct {
    uint32_t magic, size;
} Header;

typedef struct {
    Record record;
    Value *value;
} Envelope;

static const Type envelope_type = TYPE(Envelope, FIELD(Envelope, value, VALUE, 1, NULL));

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(MESSAGE_MOST_FDS * sizeof(int))];
} Ancillary;

static Error *gone(void)
{
    return error_new(ERROR_UNAVAILABLE, "the connection has ended");
}

static Error *nonsense(void)
{
    return error_new(ERROR_INVALID, "sent something that is no message");
}

Error *message_send(int socket, OrchCall *call, const Value *message, const MessageFds *fds)
{
    AUTO_BUF Buf bytes = {0};
    buf_add(&bytes, &(Header){0}, sizeof(Header));
    record_pack(&bytes, &(Envelope){RECORD_OF(envelope_type), .value = (Value *)message});
    if (bytes.size > LARGEST_MESSAGE_BYTES)
        return error_new(ERROR_FAILED, "a message to or from an isolated plugin may not exceed %d bytes",
                         LARGEST_MESSAGE_BYTES);
    memcpy(bytes.data, &(Header){MAGIC, (uint32_t)(bytes.size - sizeof(Header))}, sizeof(Header));

    struct iovec rest = {bytes.data, bytes.size};
    struct msghdr packet = {.msg_iov = &rest, .msg_iovlen = 1};
    Ancillary ancillary = {0};
    if (fds && fds->count > 0) {
        ancillary.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fds->count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&ancillary.header), fds->fds, fds->count * sizeof(int));
        packet.msg_control = &ancillary;
        packet.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
    }
    while (rest.iov_len > 0) {
        ssize_t sent = sendmsg(socket, &packet, MSG_NOSIGNAL | (call ? MSG_DONTWAIT : 0));
        if (sent >= 0) {
            rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - (size_t)sent};
            packet.msg_controllen = 0;
        } else if (errno == EAGAIN && call) {
            TRY(call_wait(call, socket, POLLOUT));
        } else if (errno != EINTR) {
            return gone();
        }
    }
    return NULL;
}

static Error *read_rest(int socket, char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t got = recv(socket, bytes, size, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return gone();
        if (got < 0 && poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, STALL_MS) == 0)
            return nonsense();
        bytes += MAX(got, 0);
        size -= (size_t)MAX(got, 0);
    }
    return NULL;
}

static Error *read_header(int socket, Header *header, MessageFds *fds)
{
    Ancillary ancillary;
    struct iovec room = {header, sizeof *header};
    struct msghdr packet = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = &ancillary, .msg_controllen = fds ? sizeof ancillary : 0};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    if (got <= 0)
        return gone();
    const struct cmsghdr *rights = fds ? CMSG_FIRSTHDR(&packet) : NULL;
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        fds->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->fds, CMSG_DATA(rights), fds->count * sizeof(int));
    }
    return read_rest(socket, (char *)header + got, sizeof *header - (size_t)got);
}

Error *message_receive(int socket, OrchCall *call, Value **message, MessageFds *fds)
{
    if (call)
        TRY(call_wait(call, socket, POLLIN));
    Header header;
    TRY(read_header(socket, &header, fds));
    if (header.magic != MAGIC || header.size > LARGEST_MESSAGE_BYTES)
        return nonsense();
    AUTO_FREE char *bytes = xmalloc(header.size + 1);
    TRY(read_rest(socket, bytes, header.size));
    AUTO_RECORD Envelope *envelope = NULL;
    AUTO_ERROR Error *error = record_unpack(&envelope_type, bytes, header.size, WIRE_MESSAGE, &envelope);
    if (error || !message_text(envelope->value, "type"))
        return nonsense();
    *message = TAKE(envelope->value);
    return NULL;
}

void message_fds_close(MessageFds *fds)
{
    while (fds->count > 0)
        close(fds->fds[--fds->count]);
}

Value *message_new(const char *type)
{
    Value *message = value_new(VALUE_MAP);
    message_set_text(message, "type", type);
    return message;
}

const char *message_text(const Value *map, const char *key)
{
    const Value *member = value_get(map, key);
    return value_kind(member) == VALUE_STRING ? member->string : NULL;
}

int64_t message_int(const Value *map, const char *key)
{
    const Value *member = value_get(map, key);
    return value_kind(member) == VALUE_INT ? member->integer : 0;
}

void message_set_text(Value *map, const char *key, const char *text)
{
    if (text)
        value_set(map, key, value_string(text));
}
