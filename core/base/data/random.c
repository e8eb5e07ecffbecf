/* Random bytes from the kernel. */
#include "base/data/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_bytes(void *out, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)out + filled, size - filled, 0);
        if (got < 0 && errno != EINTR) {
            perror("orch: getrandom");
            abort();
        }
        filled += got > 0 ? (size_t)got : 0;
    }
}

Random random_seeded(void)
{
    Random random;
    random_bytes(&random, sizeof random);
    return random;
}
