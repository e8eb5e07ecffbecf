/* A thread that posts one letter as it ends. */
#include "base/errand.h"

#include "base/mailbox.h"
#include "base/memory.h"

typedef struct {
    Callback *work, *done;
    void *context;
    uv_thread_t thread;
    Mailbox *mailbox;
    Letter ended;
} Errand;

static void run(void *context)
{
    Errand *errand = context;
    errand->work(errand->context);
    mailbox_post(errand->mailbox, &errand->ended);
}

static void finish(Letter *letter)
{
    AUTO_FREE Errand *errand = CONTAINER_OF(letter, Errand, ended);
    uv_thread_join(&errand->thread);
    mailbox_close(errand->mailbox);
    errand->done(errand->context);
}

Error *errand_start(uv_loop_t *loop, Callback *work, Callback *done, void *context)
{
    Errand *errand = NEW(Errand);
    *errand = (Errand){work, done, context, .mailbox = mailbox_open(loop), .ended.deliver = finish};
    int status = uv_thread_create(&errand->thread, run, errand);
    if (!status)
        return NULL;
    mailbox_close(errand->mailbox);
    free(errand);
    return error_system(status, "cannot start a thread");
}
