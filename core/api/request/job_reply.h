/* An answer that holds whole jobs. Large ones take too long to write on the loop, so a worker does it. */
#pragma once

#include "api/request/route.h"
#include "base/loop/workers.h"

typedef struct JobReply JobReply;

/* It lives inside a struct that holds a reference to every row that `write` reads. */
struct JobReply {
    void (*write)(const JobReply *reply, JsonWriter *json);
    void (*free)(JobReply *reply);

    /* The rest is private. */
    Work work;
    Exchange *exchange;
    Buf body;
    bool pretty;
};

/* Answers, takes the reply, and returns NULL. `jobs` is a record that holds all the jobs of the answer. */
Error *request_reply_jobs(Request *request, JobReply *reply, const void *jobs);
/* Whether a record with jobs in it must be written on a worker. */
bool is_too_large_for_loop(const void *record);
