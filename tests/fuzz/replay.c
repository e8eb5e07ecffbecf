/* Gives each file of a folder to a fuzz target, so that what fuzzing has found stays tested without libFuzzer. */
#include <stdio.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "target.h"

static Error *replay(const char *folder)
{
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(folder, &names));
    VEC_EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        AUTO_BUF Buf bytes = {0};
        TRY(file_read(path, 1 << 20, &bytes));
        fprintf(stderr, "%s\n", name);
        LLVMFuzzerTestOneInput((const uint8_t *)buf_text(&bytes), bytes.size);
    }
    return names.count ? NULL : error_new(ERROR_NOT_FOUND, "%s has no cases", folder);
}

int main(int count, char **arguments)
{
    return count != 2 || log_failure(LEVEL_ERROR, "replay", replay(arguments[1]));
}
