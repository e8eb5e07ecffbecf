/* A log entry is refused, or gives a command that can be stored again. Only a leader makes entries, of what it has
 * checked: fuzz_applying.c applies those parts of them that come from outside. */
#include "round_trip.h"
#include "state/command.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_RECORD void *command = NULL;
    AUTO_ERROR Error *error = record_unpack(&command_type, data, size, WIRE_STORED, &command);
    if (!error)
        require_round_trip(&command_type, command);
    return 0;
}
