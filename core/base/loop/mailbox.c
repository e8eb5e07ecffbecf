/* A lock-free stack of messages and a libuv wake-up. */
#include "base/loop/mailbox.h"

#include <stdatomic.h>

#include "base/data/memory.h"

struct Mailbox {
    uv_async_t wake;
    _Atomic(MailboxMessage *) newest;
    atomic_int posting; /* threads inside mailbox_post, whose message may have been delivered already */
};

static void deliver_all(uv_async_t *wake)
{
    Mailbox *mailbox = wake->data;
    MailboxMessage *oldest = NULL;
    for (MailboxMessage *mail = atomic_exchange(&mailbox->newest, NULL), *next; mail; mail = next) {
        next = mail->next;
        mail->next = oldest;
        oldest = mail;
    }
    for (MailboxMessage *mail = oldest, *next; mail; mail = next) {
        next = mail->next;
        mail->deliver(mail);
    }
}

Mailbox *mailbox_open(uv_loop_t *loop)
{
    Mailbox *mailbox = NEW(Mailbox);
    /* This fails only where it makes the loop's event descriptor, which uv_loop_init has done. */
    if (uv_async_init(loop, &mailbox->wake, deliver_all))
        abort();
    mailbox->wake.data = mailbox;
    return mailbox;
}

void mailbox_post(Mailbox *mailbox, MailboxMessage *mail)
{
    atomic_fetch_add(&mailbox->posting, 1);
    mail->next = atomic_load(&mailbox->newest);
    while (!atomic_compare_exchange_weak(&mailbox->newest, &mail->next, mail))
        continue;
    uv_async_send(&mailbox->wake);
    atomic_fetch_sub(&mailbox->posting, 1);
}

static void closed(uv_handle_t *handle)
{
    free(handle->data);
}

void mailbox_close(Mailbox *mailbox)
{
    if (!mailbox)
        return;
    while (atomic_load(&mailbox->posting))
        sched_yield();
    while (atomic_load(&mailbox->newest))
        deliver_all(&mailbox->wake);
    uv_close((uv_handle_t *)&mailbox->wake, closed);
}
