/* Servers reach each other, and know who called. */
#include <errno.h>
#include <unistd.h>

#include "base/data/memory.h"
#include "base/os/net.h"
#include "server/raft/transport.h"
#include "support/loop.h"

static struct {
    raft_id caller;
    char *caller_address;
    uv_stream_t *dialled; /* kept open, since a caller that has closed its end cannot be identified */
    int status, connects, closes;
} seen;

static void accepted(struct raft_uv_transport *transport, raft_id id, const char *address, uv_stream_t *stream)
{
    (void)transport;
    seen.caller = id;
    seen.caller_address = xstrdup(address);
    handle_free(stream);
}

static void connected(struct raft_uv_connect *request, uv_stream_t *stream, int status)
{
    (void)request;
    seen.status = status;
    seen.connects++;
    seen.dialled = stream;
}

static void closed(struct raft_uv_transport *transport)
{
    transport_free(transport);
    seen.closes++;
}

static char *free_address(void)
{
    SocketAddress address;
    int fd = -1;
    assert_succeeds(address_resolve("127.0.0.47", 0, &address));
    assert_succeeds(socket_listen(&address, &fd));
    close(fd);
    return address_join("127.0.0.47", address_port(&address));
}

static void a_caller_is_named_and_failures_are_told_apart(void **state)
{
    (void)state;
    struct raft_uv_transport one, two, twin;
    struct raft_uv_connect request;
    AUTO_FREE char *address = free_address();
    assert_succeeds(transport_open(&one, uv_default_loop(), address));
    assert_fails_with(transport_open(&twin, uv_default_loop(), address), "Address already in use");
    assert_succeeds(transport_open(&two, uv_default_loop(), "127.0.0.1:0"));
    transport_set_cluster(&one, 7);
    transport_set_cluster(&two, 7);
    assert_int_equal(one.init(&one, 1, address) | two.init(&two, 22, "[2001:db8::2]:4648") | one.listen(&one, accepted),
                     0);

    assert_int_equal(two.connect(&two, &request, 1, address, connected), 0);
    RUN_UNTIL(seen.caller && seen.connects == 1);
    assert_int_equal(seen.status, 0);
    assert_int_equal(seen.caller, 22);
    assert_string_equal(seen.caller_address, "[2001:db8::2]:4648");
    free(seen.caller_address);
    handle_free(seen.dialled);

    one.close(&one, closed);
    RUN_UNTIL(seen.closes == 1);
    assert_int_equal(two.connect(&two, &request, 1, address, connected), 0);
    RUN_UNTIL(seen.connects == 2);
    assert_int_equal(seen.status, RAFT_NOCONNECTION);

    assert_int_equal(two.connect(&two, &request, 1, address, connected), 0);
    two.close(&two, closed);
    loop_drain();
    assert_int_equal(seen.status, RAFT_CANCELED);
    assert_int_equal(seen.closes, 2);
}

static int dial(const char *from, const char *address)
{
    AUTO_FREE char *host = NULL;
    int port = 0, fd = socket(AF_INET, SOCK_STREAM, 0);
    SocketAddress source, target;
    assert_succeeds(address_split(address, &host, &port));
    assert_succeeds(address_resolve(from, 0, &source));
    assert_succeeds(address_resolve(host, port, &target));
    assert_int_equal(bind(fd, &source.any, sizeof source.v4) | connect(fd, &target.any, sizeof target.v4), 0);
    return fd;
}

/* Closes the connection. */
static bool answers_identity_query(int fd)
{
    char bytes[TRANSPORT_GREETING_BYTES];
    transport_write_identity_query(bytes);
    send(fd, bytes, sizeof bytes, MSG_NOSIGNAL);
    ssize_t size;
    RUN_UNTIL((size = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT)) >= 0 || errno != EAGAIN);
    close(fd);
    return size > 0;
}

static void one_address_has_only_so_many_connections_that_have_not_said_who_they_are(void **state)
{
    (void)state;
    struct raft_uv_transport server;
    AUTO_FREE char *address = free_address();
    assert_succeeds(transport_open(&server, uv_default_loop(), address));
    transport_set_answer(&server, "here");
    assert_int_equal(server.init(&server, 1, address) | server.listen(&server, accepted), 0);
    int silent[64];
    for (size_t at = 0; at < COUNT_OF(silent); at++)
        silent[at] = dial("127.0.0.2", address);
    assert_false(answers_identity_query(dial("127.0.0.2", address)));
    assert_true(answers_identity_query(dial("127.0.0.3", address)));
    for (size_t at = 0; at < COUNT_OF(silent); at++)
        assert_true(answers_identity_query(silent[at]));
    assert_true(answers_identity_query(dial("127.0.0.2", address)));
    server.close(&server, closed);
    loop_drain();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_is_named_and_failures_are_told_apart),
        cmocka_unit_test(one_address_has_only_so_many_connections_that_have_not_said_who_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
