/* The formats that have no field table, byte for byte as release 0.1.0 writes and reads them. Its shims, helpers and
 * agents meet those of this build during an upgrade, so these bytes never change. */
#include <fcntl.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/text.h"
#include "cmd/shim/protocol.h"
#include "cmd/shim/spec.h"
#include "model/cluster/protocol.h"
#include "net/http/mux.h"
#include "net/http/transport.h"
#include "net/rpc/rpc.h"
#include "plugin/isolate/message.h"
#include "plugin/process/launch.h"
#include "support/scratch.h"

/* A literal as two arguments: its bytes and their count. */
#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_bytes(const void *found, size_t found_size, const char *expected, size_t size)
{
    assert_memory_equal(found, expected, MIN(found_size, size));
    assert_int_equal(found_size, size);
}

/* clang-format off */
#define SPEC \
    "program=/bin/sh\0" "arg=sh\0" "arg=-c\0" "env=A=1\0" "env=B=\0" "work_dir=/w\0" "network_namespace=/n\0" \
    "cgroup=/c\0" "cgroup=/d\0" "launcher=\0" "terminal=\0" "oom_score_adj=-5\0" "open_files=1024\0" \
    "stdout_path=/o\0" "stderr_path=/e\0" "log_files=3\0" "log_file_bytes=4096\0"
/* Only an agent that runs as root writes these. */
#define SPEC_USER "uid=7\0" "gid=8\0" "group=9\0" "group=10\0"

/* After the header: field 1 holds {"args": [true, -2, 0.5, null], "type": "call"} as a flat array of MessagePack. */
#define ENVELOPE \
    "\x81\x01\x99" "\xd6\2\0\0\0\2" "\xa4" "args" "\xd6\1\0\0\0\4" \
    "\xc3\xfe\xcb\x3f\xe0\0\0\0\0\0\0\xc0" "\xa4" "type" "\xa4" "call"
static const uint32_t envelope_header[] = {0x6f726301, sizeof ENVELOPE - 1};

/* Each frame is a type, a stream's id and a counted payload. */
#define REQUEST(upgrade, size, body_size) \
    "\1" "\0\0\0\3" size "\0\0\0\3PUT" "\0\0\0\4/x?y" "\0\0\0\3::1" "\1" upgrade \
    "\0\0\0\1" "\0\0\0\1K" "\0\0\0\1v" body_size
#define SMALL_REQUEST REQUEST("\0", "\0\0\0\x2c", "\0\0\0\2") "hi"
#define UPGRADE_REQUEST REQUEST("\1", "\0\0\0\x2c", "\0\0\0\2") "hi"
#define SPLIT_REQUEST REQUEST("\0", "\0\0\0\x2b", "\0\0\0\2") "h" "\7" "\0\0\0\3" "\0\0\0\1" "i"
#define WHOLE_ANSWER "\2" "\0\0\0\3" "\0\0\0\x17" "\1" "\0\xc9" "\0\0\0\1" "\0\0\0\1L" "\0\0\0\1w" "\0\0\0\2ok"
#define STREAM_HEAD "\2" "\0\0\0\3" "\0\0\0\x0b" "\2" "\0\xc8" "\0\0\0\0" "\0\0\0\0"
#define CHANNEL_HEAD "\2" "\0\0\0\3" "\0\0\0\x0b" "\3" "\0\x65" "\0\0\0\0" "\0\0\0\0"
#define FIRST_DATA "\3" "\0\0\0\3" "\0\0\0\x0a" "\0\0\0\0\0\0\0\0" "ab"
/* A frame's offset counts 16 bytes for each frame before it. */
#define SECOND_DATA "\3" "\0\0\0\3" "\0\0\0\x09" "\0\0\0\0\0\0\0\x12" "c"
#define NO_CREDIT "\4" "\0\0\0\3" "\0\0\0\x08" "\0\0\0\0\0\0\0\x12"
#define MORE_CREDIT "\4" "\0\0\0\3" "\0\0\0\x08" "\0\0\0\0\0\0\0\x13"
#define END "\5" "\0\0\0\3" "\0\0\0\0"
#define RESET "\6" "\0\0\0\3" "\0\0\0\0"
/* clang-format on */

static void the_agent_writes_a_shims_spec(void **state)
{
    (void)state;
    /* This shim answers with what it was given. */
    scratch_write("shim", "#!/bin/sh\nexec cat /proc/self/fd/3 >&5\n");
    assert_int_equal(chmod(IN_SCRATCH("shim"), 0755), 0);
    ScratchPath shim = scratch_path("shim");
    AUTO_CLOSE int control = open("/dev/null", O_RDONLY), ready = -1;
    launch_open_files = 1024;
    Launch launch = {
        .shim_path = shim.text,
        .task = {.stdout_path = "/o", .stderr_path = "/e", .log_files = 3, .log_file_bytes = 4096},
        .process = {.program = "/bin/sh",
                    .argv = (const char *[]){"sh", "-c", NULL},
                    .env = (const char *[]){"A=1", "B=", NULL},
                    .work_dir = "/w",
                    .network_namespace = "/n",
                    .cgroups = (const char *[]){"/c", "/d", NULL},
                    .oom_score_adj = -5,
                    .launcher = true},
        .terminal = true,
        .control_fd = control,
        .status_fd = -1,
    };
    pid_t pid;
    assert_succeeds(launch_shim(&launch, &pid, &ready));
    AUTO_BUF Buf written = {0};
    assert_succeeds(fd_read_all(ready, "the spec", 4096, &written));
    assert_int_equal(waitpid(pid, NULL, 0), pid);
    assert_bytes(written.data, written.size, BYTES(SPEC));
}

static void a_shim_reads_its_spec(void **state)
{
    (void)state;
    AUTO_CLOSE int fd = memfd_create("spec", 0);
    assert_succeeds(fd_write_all(fd, "the spec", BYTES(SPEC SPEC_USER)));
    Spec spec;
    assert_true(spec_read(fd, &spec));
    const char *const pairs[][2] = {
        {spec.program, "/bin/sh"},
        {spec.arg[0], "sh"},
        {spec.arg[1], "-c"},
        {spec.env[0], "A=1"},
        {spec.env[1], "B="},
        {spec.work_dir, "/w"},
        {spec.network_namespace, "/n"},
        {spec.cgroup[0], "/c"},
        {spec.cgroup[1], "/d"},
        {spec.launcher, ""},
        {spec.terminal, ""},
        {spec.oom_score_adj, "-5"},
        {spec.open_files, "1024"},
        {spec.stdout_path, "/o"},
        {spec.stderr_path, "/e"},
        {spec.log_files, "3"},
        {spec.log_file_bytes, "4096"},
        {spec.uid, "7"},
        {spec.gid, "8"},
        {spec.group[0], "9"},
        {spec.group[1], "10"},
    };
    for (size_t at = 0; at < COUNT_OF(pairs); at++)
        assert_string_equal(pairs[at][0], pairs[at][1]);
    spec_free(&spec);
}

static void a_shims_descriptors_and_status_keep_their_places(void **state)
{
    (void)state;
    const size_t pairs[][2] = {
        {SHIM_FD_SPEC, 3},
        {SHIM_FD_CONTROL, 4},
        {SHIM_FD_READY, 5},
        {SHIM_FD_STATUS, 6},
        {SHIM_FORMAT, 1},
        {SHIM_STARTED, 1},
        {SHIM_EXITED, 2},
        {SHIM_FAILED, 3},
        {offsetof(ShimStatus, format), 0},
        {offsetof(ShimStatus, phase), 4},
        {offsetof(ShimStatus, shim_pid), 8},
        {offsetof(ShimStatus, pid), 12},
        {offsetof(ShimStatus, start_ticks), 16},
        {offsetof(ShimStatus, boot_id), 24},
        {offsetof(ShimStatus, exit_code), 64},
        {offsetof(ShimStatus, signal), 68},
        {offsetof(ShimStatus, exited_unix_ns), 72},
        {offsetof(ShimStatus, lost_log_bytes), 80},
        {offsetof(ShimStatus, message), 88},
    };
    for (size_t at = 0; at < COUNT_OF(pairs); at++)
        assert_int_equal(pairs[at][0], pairs[at][1]);
}

static void a_plugin_helpers_envelope_is_written_and_read(void **state)
{
    (void)state;
    assert_int_equal(HELPER_CONTROL_FD, 3);
    AUTO_VALUE Value *message = message_new("call");
    Value *args = value_new(VALUE_LIST);
    value_append(args, value_bool(true));
    value_append(args, value_int(-2));
    value_append(args, value_float(0.5));
    value_append(args, value_new(VALUE_NULL));
    value_set(message, "args", args);
    AUTO_BUF Buf pinned = {0};
    buf_add(&pinned, envelope_header, sizeof envelope_header);
    buf_add(&pinned, BYTES(ENVELOPE));

    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    AUTO_CLOSE int agent = ends[0], helper = ends[1];
    assert_succeeds(message_send(agent, NULL, message, NULL));
    char written[256];
    size_t size = (size_t)read(helper, written, sizeof written);
    assert_bytes(written, size, pinned.data, pinned.size);

    assert_succeeds(fd_write_all(helper, "the envelope", pinned.data, pinned.size));
    AUTO_VALUE Value *received = NULL;
    assert_succeeds(message_receive(agent, NULL, &received, NULL));
    assert_true(value_equal(received, message));
}

static void do_nothing(void *context)
{
    (void)context;
}

static void keep_exchange(void *place, Exchange *exchange)
{
    *(Exchange **)place = exchange;
}

static void assert_sends(Mux *mux, const char *expected, size_t size)
{
    AUTO_BUF Buf out = {0};
    mux_fill(mux, &out, SIZE_MAX);
    assert_bytes(buf_text(&out), out.size, expected, size);
}

/* Gives the dialling end of a tunnel, which has sent the pinned request. */
static Mux *ask(Exchange **exchange)
{
    Mux *mux = mux_new(true, NULL, NULL, do_nothing, NULL);
    Exchange *request = *exchange = exchange_new(do_nothing, NULL);
    request->method = xstrdup("PUT");
    request->target = xstrdup("/x?y");
    request->peer = xstrdup("::1");
    fields_add(&request->headers, "K", "v");
    buf_add(&request->body, BYTES("hi"));
    mux_send(mux, request);
    assert_sends(mux, BYTES(SMALL_REQUEST));
    return mux;
}

static void assert_answered(Mux *mux, Exchange *exchange, int status, const char *body)
{
    size_t size;
    const char *output = exchange_output(exchange, &size);
    assert_true(exchange->ended && !exchange->aborted);
    assert_int_equal(exchange->status, status);
    assert_bytes(output, size, body, strlen(body));
    exchange_detach(exchange);
    mux_free(mux, "");
}

static void the_asking_end_of_a_tunnel_keeps_its_frames(void **state)
{
    (void)state;
    Exchange *exchange;
    Mux *mux = ask(&exchange);
    assert_succeeds(mux_receive(mux, BYTES(WHOLE_ANSWER)));
    assert_string_equal(exchange->answer_headers.items[0].key, "L");
    assert_string_equal(exchange->answer_headers.items[0].value, "w");
    assert_answered(mux, exchange, 201, "ok");

    mux = ask(&exchange);
    assert_succeeds(mux_receive(mux, BYTES(STREAM_HEAD FIRST_DATA SECOND_DATA END)));
    assert_answered(mux, exchange, 200, "abc");

    mux = ask(&exchange);
    exchange_detach(exchange);
    assert_sends(mux, BYTES(RESET));
    mux_free(mux, "");
}

/* Gives the listening end of a tunnel, which has received these frames of the pinned request. */
static Mux *be_asked(Exchange **exchange, const char *frames, size_t size)
{
    Mux *mux = mux_new(false, keep_exchange, exchange, do_nothing, NULL);
    *exchange = NULL;
    assert_succeeds(mux_receive(mux, frames, size));
    assert_non_null(*exchange);
    assert_string_equal(exchange_method(*exchange), "PUT");
    assert_string_equal((*exchange)->target, "/x?y");
    assert_string_equal(exchange_peer(*exchange), "::1");
    assert_string_equal(exchange_header(*exchange, "K"), "v");
    assert_string_equal(exchange_body(*exchange, &size), "hi");
    assert_int_equal(exchange_hops(*exchange), 1);
    return mux;
}

static void the_answering_end_of_a_tunnel_keeps_its_frames(void **state)
{
    (void)state;
    /* Each end assumes this much credit at the start. */
    assert_int_equal(EXCHANGE_WINDOW_BYTES, 262144);
    Exchange *exchange;
    Mux *mux = be_asked(&exchange, BYTES(SPLIT_REQUEST));
    exchange_set_header(exchange, "L", "w");
    exchange_reply(exchange, 201, NULL, BYTES("ok"));
    assert_sends(mux, BYTES(WHOLE_ANSWER));
    mux_free(mux, "");

    mux = be_asked(&exchange, BYTES(SMALL_REQUEST));
    exchange_begin(exchange, 200, NULL);
    exchange_write(exchange, BYTES("ab"));
    assert_sends(mux, BYTES(STREAM_HEAD FIRST_DATA));
    assert_succeeds(mux_receive(mux, BYTES(NO_CREDIT)));
    exchange_write(exchange, BYTES("c"));
    exchange_finish(exchange);
    assert_sends(mux, BYTES(""));
    assert_succeeds(mux_receive(mux, BYTES(MORE_CREDIT)));
    assert_sends(mux, BYTES(SECOND_DATA END));
    mux_free(mux, "");

    mux = be_asked(&exchange, BYTES(UPGRADE_REQUEST));
    exchange_upgrade(exchange);
    exchange_write(exchange, BYTES("ab"));
    assert_sends(mux, BYTES(CHANNEL_HEAD FIRST_DATA));
    assert_succeeds(mux_receive(mux, BYTES(RESET)));
    assert_true(exchange_is_gone(exchange));
    exchange_abort(exchange);
    mux_free(mux, "");
}

static void refuse(void *code, RpcRequest *request, const void *data, size_t size)
{
    rpc_reply_error(request, error_new(*(ErrorCode *)code, "no %.*s", (int)size, (const char *)data));
}

static void note_arrival(void *arrived)
{
    *(atomic_bool *)arrived = true;
}

static void assert_replies(nng_socket socket, const char *request, size_t size, const char *expected, size_t reply_size)
{
    assert_int_equal(nng_send(socket, (void *)request, size, 0), 0);
    atomic_bool arrived = false;
    nng_aio *receiving;
    assert_int_equal(nng_aio_alloc(&receiving, note_arrival, &arrived), 0);
    nng_recv_aio(socket, receiving);
    RUN_UNTIL(arrived);
    assert_int_equal(nng_aio_result(receiving), 0);
    nng_msg *reply = nng_aio_get_msg(receiving);
    assert_bytes(nng_msg_body(reply), nng_msg_len(reply), expected, reply_size);
    nng_msg_free(reply);
    nng_aio_free(receiving);
}

static void rpc_methods_and_error_codes_keep_their_numbers(void **state)
{
    (void)state;
    static const Method methods[] = {METHOD_REGISTER, METHOD_HEARTBEAT, METHOD_PULL,
                                     METHOD_REPORT,   METHOD_HELLO,     METHOD_WATCH};
    for (size_t at = 0; at < COUNT_OF(methods); at++)
        assert_int_equal(methods[at], at + 1);

    ErrorCode code;
    RpcServer *server = rpc_server_new(uv_default_loop());
    assert_succeeds(rpc_server_listen(server, "127.0.0.1", 0));
    rpc_server_handle(server, METHOD_PULL, refuse, &code);
    AUTO_FREE char *url = xasprintf("tcp://127.0.0.1:%d", rpc_server_port(server));
    nng_socket socket;
    assert_int_equal(nng_req0_open(&socket), 0);
    assert_int_equal(nng_dial(socket, url, NULL, 0), 0);
    /* A request starts with its method and its timeout. The first is a hello, with a range of versions. */
    assert_replies(socket, BYTES("\0\0\0\0\xea\x60\0\1\0\1"), BYTES("\0\0\1"));

    static const ErrorCode codes[] = {ERROR_FAILED,      ERROR_INVALID, ERROR_NOT_FOUND,
                                      ERROR_CONFLICT,    ERROR_DENIED,  ERROR_UNSUPPORTED,
                                      ERROR_UNAVAILABLE, ERROR_TIMEOUT, ERROR_CANCELED};
    for (size_t at = 0; at < COUNT_OF(codes); at++) {
        code = codes[at];
        const char expected[] = {(char)(at + 1), 'n', 'o', ' ', 'x'};
        assert_replies(socket, BYTES("\0\3\0\0\xea\x60x"), expected, sizeof expected);
    }
    nng_close(socket);
    rpc_server_stop(server);
    loop_drain();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_agent_writes_a_shims_spec),
        cmocka_unit_test(a_shim_reads_its_spec),
        cmocka_unit_test(a_shims_descriptors_and_status_keep_their_places),
        cmocka_unit_test(a_plugin_helpers_envelope_is_written_and_read),
        cmocka_unit_test(the_asking_end_of_a_tunnel_keeps_its_frames),
        cmocka_unit_test(the_answering_end_of_a_tunnel_keeps_its_frames),
        cmocka_unit_test(rpc_methods_and_error_codes_keep_their_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
