/* Signals by name. */
#include "base/os/signals.h"

#include <signal.h>
#include <strings.h>

#include "base/data/text.h"

Error *signal_parse(const char *name, int *signal)
{
    const char *bare = strncasecmp(name, "SIG", 3) == 0 ? name + 3 : name;
    *signal = strcasecmp(bare, "IOT") == 0 ? SIGIOT : strcasecmp(bare, "IO") == 0 ? SIGIO : 0;
    for (int number = 1; number < NSIG && !*signal; number++)
        if (sigabbrev_np(number) && strcasecmp(sigabbrev_np(number), bare) == 0)
            *signal = number;
    return *signal ? NULL
                   : error_new(ERROR_INVALID, "there is no signal \"%s\"; use a name such as SIGTERM or SIGHUP", name);
}
