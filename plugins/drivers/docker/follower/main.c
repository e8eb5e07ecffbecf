/* orch-docker-follower copies a container's output to its own, and ends when the container has and all is copied.
 *
 * It runs as a supervised process, so it outlives the agent, and its end tells the agent of the container's. When the
 * engine restarts it asks again for the recent messages, and passes over those that it has copied by their times.
 *
 *     orch-docker-follower CONTAINER CURSOR_FILE|"" ENDPOINT CA|"" CERT|"" KEY|"" */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>

#include "drivers/docker/follower/leftovers.h"

enum {
    LONGEST_STAMP_BYTES = sizeof "2006-01-02T15:04:05.000000000+00:00 " - 1,
    /* The engine stamps the two streams apart, so its log is only roughly in order of time. */
    OVERLAP_S = 60,
    FIRST_PAUSE_MS = 2,
    LONGEST_PAUSE_MS = 500,
    /* How often the log of a container that has ended may fail to come whole. */
    LAST_ATTEMPTS = 5,
};

/* The last message begun on a stream. The pieces of a long line share a time, as do all that Podman
 * stamps in one second, hence the count. */
typedef struct {
    int64_t time_ns;
    int64_t count;
    off64_t sent_bytes;
} Position;

/* This process can be killed between any two stores, so a new position is made beside the current one. */
typedef struct {
    Position positions[2];
    atomic_uint begun; /* messages; its last bit says which position is current */
    unsigned seen;     /* repeats too: while the file changes, the driver knows that this process is at work */
} Cursor;

typedef struct {
    Cursor *cursors; /* of stdout and stderr, mapped from a file, for a successor should this process be killed */
    int scratch_fd;
    bool is_unframed;
    bool caught_up[2];
    int64_t repeats[2]; /* messages seen again that have the position's time */
} Follower;

static Position *current_position(Cursor *cursor)
{
    return &cursor->positions[cursor->begun % 2];
}

/* sendfile moves the bytes and the position in one system call, so no kill comes between the two. The pipe gets the
 * scratch file's very pages, so those are dropped and never overwritten. */
static void send_rest(int scratch_fd, int output_fd, Position *position, const char *text, size_t size)
{
    if (ftruncate(scratch_fd, 0) != 0 || pwrite(scratch_fd, text, size, 0) != (ssize_t)size)
        exit(EXIT_FAILURE);
    while (position->sent_bytes < (off64_t)size)
        if (sendfile64(output_fd, scratch_fd, &position->sent_bytes, size) <= 0)
            exit(EXIT_FAILURE);
}

/* With the space that ends it, or 0 if there is none yet. Engines differ in its digits and its time zone. */
static size_t stamp_size(const char *bytes, size_t size)
{
    const char *space = size ? memchr(bytes, ' ', MIN(size, LONGEST_STAMP_BYTES)) : NULL;
    return space ? (size_t)(space + 1 - bytes) : 0;
}

static void copy_message(Follower *follower, int stream, const char *bytes, size_t size)
{
    size_t skipped = stamp_size(bytes, size);
    if (!skipped)
        return;
    char stamp[LONGEST_STAMP_BYTES + 1] = "";
    memcpy(stamp, bytes, skipped);
    int64_t time_ns = engine_time_ns(stamp);
    Cursor *cursor = &follower->cursors[stream];
    const Position *last = current_position(cursor);
    cursor->seen++;
    bool is_as_old = time_ns == last->time_ns;
    if (!follower->caught_up[stream] &&
        (time_ns < last->time_ns || (is_as_old && ++follower->repeats[stream] < last->count)))
        return;
    if (follower->caught_up[stream] || !is_as_old) {
        cursor->positions[(cursor->begun + 1) % 2] = (Position){time_ns, is_as_old ? last->count + 1 : 1, 0};
        cursor->begun++;
    }
    follower->caught_up[stream] = true;
    send_rest(follower->scratch_fd, STDOUT_FILENO + stream, current_position(cursor), bytes + skipped, size - skipped);
}

static size_t consume_frames(void *follower, const char *bytes, size_t size)
{
    size_t used = 0;
    while (size - used >= FRAME_HEADER_BYTES && size - used - FRAME_HEADER_BYTES >= frame_size(bytes + used)) {
        const char *frame = bytes + used;
        if (frame[0] == STDOUT_FILENO || frame[0] == STDERR_FILENO)
            copy_message(follower, frame[0] - STDOUT_FILENO, frame + FRAME_HEADER_BYTES, frame_size(frame));
        used += FRAME_HEADER_BYTES + frame_size(frame);
    }
    return used;
}

/* Docker gives a terminal's messages no frames. One ends with its line, or where its stamp comes again. */
static size_t consume_lines(void *follower, const char *bytes, size_t size)
{
    size_t used = 0;
    for (size_t stamp; (stamp = stamp_size(bytes + used, size - used));) {
        const char *start = bytes + used, *text = start + stamp;
        const char *newline = memchr(text, '\n', (size_t)(bytes + size - text));
        const char *end = memmem(text, (size_t)((newline ?: bytes + size) - text), start, stamp);
        if (!end && !newline)
            break;
        size_t length = (size_t)((end ?: newline + 1) - start);
        copy_message(follower, 0, start, length);
        used += length;
    }
    return used;
}

/* Returns the status of the engine's answer, or 0 if that was cut short. */
static long copy_log(Engine *engine, OrchCall *call, const char *container, Follower follower, bool follow)
{
    int64_t newest_s =
        MAX(current_position(&follower.cursors[0])->time_ns, current_position(&follower.cursors[1])->time_ns) /
        1000000000;
    AUTO_REQUEST Request log = {.consume = follower.is_unframed ? consume_lines : consume_frames, .context = &follower};
    bool whole =
        engine_request(engine, call, &log, "%s/containers/%s/logs?stdout=1&stderr=1&timestamps=1&follow=%d&since=%lld",
                       engine->is_podman ? "/libpod" : "", container, follow, (long long)MAX(newest_s - OVERLAP_S, 0));
    if (whole && !follow && follower.is_unframed)
        copy_message(&follower, 0, log.rest, log.rest_size);
    return log.status;
}

/* Returns the exit status. `was_away` is whether the engine may have been down since the container was last seen. */
static int follow(Engine *engine, const char *container, Cursor *cursors, bool was_away)
{
    OrchLocalCall local = orch_local_call(-1);
    OrchCall *call = &local.call;
    ORCH_AUTO_CLOSE int scratch_fd = memfd_create("message", MFD_CLOEXEC);
    static Leftovers leftovers = {.pipes = {-1, -1}}; /* Its thread can outlive this call. */
    int attempts = 0;
    for (int pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        AUTO_REQUEST Request info = {0};
        if (engine_request(engine, call, &info, "/containers/%s/json", container)) {
            bool running = json_is_true(orch_json_at(info.json, "State.Running"));
            /* Podman's stamps could not be told from a terminal's own text, but its own API always has frames. */
            bool is_unframed = json_is_true(orch_json_at(info.json, "Config.Tty")) && !engine->is_podman;
            Follower follower = {cursors, scratch_fd, .is_unframed = is_unframed};
            if (running && cursors)
                leftovers_keep(&leftovers, info.json);
            /* A followed log may end before its last lines, so it is read once more when the container has ended. */
            long status = cursors ? copy_log(engine, call, container, follower, running) : 501;
            was_away = was_away && !running;
            if (!running && (status == 200 || status == 501 || ++attempts == LAST_ATTEMPTS))
                return status == 501 || leftovers_copy(&leftovers) || !was_away ? 0 : FOLLOWER_MISSED_THE_END;
            AUTO_REQUEST Request wait = {.method = "POST"};
            if (status == 501) /* The logging driver keeps nothing to read. */
                engine_request(engine, call, &wait, "/containers/%s/wait", container);
        } else if (info.status == HTTP_NOT_FOUND) {
            return 0;
        } else {
            was_away = true;
            engine->api_minor = 0;
        }
        orch_sleep(call, pause_ms);
    }
}

int main(int argc, char **argv)
{
    if (argc != 7) {
        fputs("orch-docker-follower copies a container's output. The agent starts it; it has no use by hand.\n",
              stderr);
        return 2;
    }
    static Cursor unsaved[2];
    Cursor *cursors = NULL;
    bool is_successor = false;
    if (*argv[2]) {
        ORCH_AUTO_CLOSE int fd = open(argv[2], O_RDWR | O_CLOEXEC);
        is_successor = lseek(fd, 0, SEEK_END) > 0;
        bool has_room = fd >= 0 && posix_fallocate(fd, 0, sizeof unsaved) == 0;
        cursors = has_room ? mmap(NULL, sizeof unsaved, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
        if (cursors == MAP_FAILED)
            cursors = unsaved;
    }
    Engine engine = {argv[3], *argv[4] ? argv[4] : NULL, *argv[5] ? argv[5] : NULL, *argv[6] ? argv[6] : NULL,
                     .api_minor = 0};
    return follow(&engine, argv[1], cursors, is_successor);
}
