/* What servers first say to each other, on the Raft port and over RPC, is refused or can be used. */
#include "base/os/net.h"
#include "round_trip.h"
#include "server/peers.h"
#include "server/raft/transport.h"
#include "target.h"

static void split(const char *address)
{
    AUTO_FREE char *host = NULL;
    int port;
    error_free(address_split(address, &host, &port));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *bytes = xcalloc(TRANSPORT_GREETING_BYTES, 1);
    memcpy(bytes, data, MIN(size, (size_t)TRANSPORT_GREETING_BYTES));
    TransportGreeting greeting;
    if (transport_read_greeting(bytes, &greeting))
        split(greeting.address);

    AUTO_RECORD Hello *hello = NULL;
    AUTO_ERROR Error *error = record_unpack(&hello_type, data, size, WIRE_MESSAGE, &hello);
    if (error)
        return 0;
    require_round_trip(&hello_type, hello);
    split(hello->member->rpc_address);
    split(hello->member->raft_address);
    VEC_EACH (address, &hello->known)
        split(address);
    return 0;
}
