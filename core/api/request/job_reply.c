/* Writes an answer on the loop or on a worker, by the size of its jobs. */
#include "api/request/job_reply.h"

#include "api/request/internal.h"
#include "model/record/record_size.h"

/* About a millisecond each. */
static const RecordSize largest_on_loop = {.records = 1000, .entries = 5000, .bytes = 256 << 10};

static Error *write_body(Work *work)
{
    JobReply *reply = CONTAINER_OF(work, JobReply, work);
    reply->write(reply, &(JsonWriter){.out = &reply->body, .pretty = reply->pretty});
    if (reply->pretty)
        buf_add_char(&reply->body, '\n');
    return NULL;
}

static void send_body(Work *work, Error *error)
{
    JobReply *reply = CONTAINER_OF(work, JobReply, work);
    if (error)
        exchange_fail_with(reply->exchange, error);
    else
        exchange_reply_buf(reply->exchange, 200, "application/json", &reply->body);
    buf_free(&reply->body);
    reply->free(reply);
}

bool is_too_large_for_loop(const void *record)
{
    RecordSize size = {0};
    record_measure(record, largest_on_loop, &size);
    return record_size_exceeds(size, largest_on_loop);
}

Error *request_reply_jobs(Request *request, JobReply *reply, const void *jobs)
{
    static const WorkKind kind = {"writing a large job", WORK_COMPUTE, 0, write_body, send_body, NULL};
    reply->pretty = request->json.pretty;
    reply->exchange = request_take(request);
    if (is_too_large_for_loop(jobs))
        workers_submit(request->api->workers, &reply->work, &kind, kind.name);
    else
        send_body(&reply->work, write_body(&reply->work));
    return NULL;
}
