/* The threads that read logs, and the lines that they print. */
#include "cmd/orch/job_commands/log_readers.h"

#include <pthread.h>

#include "base/os/file.h"
#include "cmd/orch/cli/print.h"

enum {
    LONGEST_LINE = 64 << 10,
};

struct LogReaders {
    const Cli *cli;
    LogRead *read;
    pthread_t threads[MOST_LOG_READERS];
    size_t thread_count, most;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    VEC(TaskLog *) logs;
    size_t taken, finished;
    bool closed, incomplete;
};

static Error *write_lines(const TaskLog *log, const Buf *lines)
{
    static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&writing);
    Error *error = fd_write_all(log->out, "the output", lines->data, lines->size);
    pthread_mutex_unlock(&writing);
    return error;
}

static void end_line(TaskLog *log, Buf *lines)
{
    buf_add_text(lines, log->label);
    buf_add(lines, log->line.data, log->line.size);
    if (lines->data[lines->size - 1] != '\n')
        buf_add_char(lines, '\n');
    buf_resize(&log->line, 0);
}

Error *task_log_write(void *context, const void *data, size_t size)
{
    TaskLog *log = context;
    if (!log->label)
        return fd_write_all(log->out, "the output", data, size);
    AUTO_BUF Buf lines = {0};
    for (const char *at = data, *end = at + size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at)), *next = newline ? newline + 1 : end;
        buf_add(&log->line, at, (size_t)(next - at));
        if (newline || log->line.size >= LONGEST_LINE)
            end_line(log, &lines);
        at = next;
    }
    return write_lines(log, &lines);
}

static Error *read_to_end(const LogReaders *readers, TaskLog *log)
{
    TRY_WRAP(readers->read(readers->cli, log), "output of allocation %.8s is missing", log->alloc_id);
    return log->line.size ? task_log_write(log, "\n", 1) : NULL;
}

static void log_free(TaskLog *log)
{
    free(log->alloc_id);
    free(log->task);
    free(log->label);
    buf_free(&log->line);
    free(log);
}

static void *read_logs(void *context)
{
    LogReaders *readers = context;
    pthread_mutex_lock(&readers->lock);
    while (readers->taken < readers->logs.count || !readers->closed) {
        if (readers->taken == readers->logs.count) {
            pthread_cond_wait(&readers->changed, &readers->lock);
            continue;
        }
        TaskLog *log = readers->logs.items[readers->taken++];
        pthread_mutex_unlock(&readers->lock);
        AUTO_ERROR Error *error = read_to_end(readers, log);
        print_warning(error ? error->message : NULL);
        bool has_gap = log->has_gap;
        log_free(log);
        pthread_mutex_lock(&readers->lock);
        readers->finished++;
        readers->incomplete |= error || has_gap;
    }
    pthread_mutex_unlock(&readers->lock);
    return NULL;
}

LogReaders *log_readers_new(const Cli *cli, LogRead *read, size_t most)
{
    LogReaders *readers = NEW(LogReaders);
    *readers = (LogReaders){cli, read, .most = MIN(most, (size_t)MOST_LOG_READERS), .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    return readers;
}

Error *log_readers_add(LogReaders *readers, TaskLog log)
{
    log.alloc_id = xstrdup(log.alloc_id);
    log.task = xstrdup(log.task);
    if (log.label) {
        Buf label = {0};
        text_add_printable(&label, log.label);
        log.label = buf_take(&label);
    }
    pthread_mutex_lock(&readers->lock);
    vec_push(&readers->logs, xmemdup(&log, sizeof log));
    pthread_cond_signal(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
    if (log_readers_unfinished(readers) <= readers->thread_count || readers->thread_count == readers->most)
        return NULL;
    int failure = pthread_create(&readers->threads[readers->thread_count], NULL, read_logs, readers);
    readers->thread_count += !failure;
    return failure ? error_system(failure, "cannot start a thread") : NULL;
}

size_t log_readers_unfinished(LogReaders *readers)
{
    pthread_mutex_lock(&readers->lock);
    size_t count = readers->logs.count - readers->finished;
    pthread_mutex_unlock(&readers->lock);
    return count;
}

bool log_readers_finish(LogReaders *readers)
{
    pthread_mutex_lock(&readers->lock);
    readers->closed = true;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
    for (size_t at = 0; at < readers->thread_count; at++)
        pthread_join(readers->threads[at], NULL);
    bool is_whole = !readers->incomplete;
    vec_free(&readers->logs);
    free(readers);
    return is_whole;
}
