/* Whatever frames come over a link between agents, each exchange on it is ended and freed. */
#include "base/data/memory.h"
#include "net/http/mux.h"
#include "net/http/transport.h"
#include "target.h"

static void answer(void *context, Exchange *exchange)
{
    (void)context;
    exchange_fail(exchange, 404, "%s", exchange_path(exchange));
}

static void ignore(void *context)
{
    (void)context;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Mux *mux = mux_new(false, answer, NULL, ignore, NULL);
    Exchange *sent = exchange_new(ignore, NULL);
    sent->method = xstrdup("GET");
    sent->target = xstrdup("/");
    sent->peer = xstrdup("127.0.0.1");
    sent->wants_upgrade = size % 2;
    mux_send(mux, sent);
    AUTO_ERROR Error *error = mux_receive(mux, data, size);
    AUTO_BUF Buf out = {0};
    if (!error)
        mux_fill(mux, &out, 1 << 20);
    mux_free(mux, "the end");
    assert(sent->ended);
    exchange_detach(sent);
    return 0;
}
