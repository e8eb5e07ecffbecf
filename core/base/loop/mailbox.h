/* How other threads hand work to the loop: messages, delivered on the loop in the order of posting. */
#pragma once

#include <uv.h>

#include "base/data/macros.h"

/* Lives inside the poster's own struct, which `deliver` finds with CONTAINER_OF and may free. */
typedef struct MailboxMessage MailboxMessage;
struct MailboxMessage {
    void (*deliver)(MailboxMessage *mail);
    MailboxMessage *next;
};

typedef struct Mailbox Mailbox;

Mailbox *mailbox_open(uv_loop_t *loop);
/* Any thread. */
void mailbox_post(Mailbox *mailbox, MailboxMessage *mail);
/* On the loop, once no thread can post any more. Delivers what is left. */
void mailbox_close(Mailbox *mailbox);
