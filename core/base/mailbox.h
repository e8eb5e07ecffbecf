/* How other threads hand work to the loop: letters, delivered on the loop in the order of posting. */
#pragma once

#include <uv.h>

#include "base/macros.h"

/* Lives inside the poster's own struct, which `deliver` finds with CONTAINER_OF and may free. */
typedef struct Letter Letter;
struct Letter {
    void (*deliver)(Letter *letter);
    Letter *next;
};

typedef struct Mailbox Mailbox;

Mailbox *mailbox_open(uv_loop_t *loop);
/* Any thread. */
void mailbox_post(Mailbox *mailbox, Letter *letter);
/* On the loop, once no thread can post any more. Delivers what is left. */
void mailbox_close(Mailbox *mailbox);
