/* A lock-free stack of messages and a libuv wake-up. */
#include "base/loop/mailbox.h"

#include <stdatomic.h>

#include "base/data/memory.h"
#include "base/os/clock.h"

/* Thousands of nodes may write at once. What is left then waits for the next turn of the loop. */
#define TIME_PER_TURN (10 * MILLISECOND)

struct Mailbox {
    uv_async_t wake;
    _Atomic(MailboxMessage *) newest;
    MailboxMessage *oldest; /* of those that the loop has taken, and has yet to deliver */
    atomic_int posting;     /* threads inside mailbox_post, whose message may have been delivered already */
};

static bool has_mail(Mailbox *mailbox)
{
    return mailbox->oldest || atomic_load(&mailbox->newest);
}

static void deliver_until(Mailbox *mailbox, int64_t end_ns)
{
    MailboxMessage *taken = mailbox->oldest ? NULL : atomic_exchange(&mailbox->newest, NULL);
    for (MailboxMessage *mail = taken, *next; mail; mail = next) {
        next = mail->next;
        mail->next = mailbox->oldest;
        mailbox->oldest = mail;
    }
    while (mailbox->oldest) {
        MailboxMessage *mail = mailbox->oldest;
        mailbox->oldest = mail->next;
        mail->deliver(mail);
        if (mailbox->oldest && clock_monotonic_ns() >= end_ns)
            return;
    }
}

static void deliver_some(uv_async_t *wake)
{
    Mailbox *mailbox = wake->data;
    deliver_until(mailbox, clock_monotonic_ns() + TIME_PER_TURN);
    if (has_mail(mailbox))
        uv_async_send(wake);
}

Mailbox *mailbox_open(uv_loop_t *loop)
{
    Mailbox *mailbox = NEW(Mailbox);
    /* This fails only where it makes the loop's event descriptor, which uv_loop_init has done. */
    if (uv_async_init(loop, &mailbox->wake, deliver_some))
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
    while (has_mail(mailbox))
        deliver_until(mailbox, INT64_MAX);
    uv_close((uv_handle_t *)&mailbox->wake, closed);
}
