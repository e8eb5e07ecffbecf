/* Runs a program that works for the client. Its streams are files in memory, which need no pumping. */
#include "client/environment/helper.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "plugin/process/session.h"

enum {
    OUTPUT_LIMIT_BYTES = 1 << 20,
};

static Error *read_back(int fd, const char *program, Buf *out)
{
    lseek(fd, 0, SEEK_SET);
    return error_wrap(fd_read_all(fd, "its output", OUTPUT_LIMIT_BYTES, out), "%s", program);
}

Error *helper_run(Helper *helper, Call *call)
{
    const char *program = helper->argv[0], *text = text_or_empty(helper->input);
    AUTO_CLOSE int input = memfd_create("input", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC),
                   errors = memfd_create("errors", MFD_CLOEXEC);
    if (input < 0 || output < 0 || errors < 0)
        return error_system(errno, "cannot run %s", program);
    TRY(fd_write_all(input, program, text, strlen(text)));
    lseek(input, 0, SEEK_SET);

    Launch launch = {
        .shim_path = helper->shim_path,
        .process = {.program = program, .argv = helper->argv, .env = helper->env, .work_dir = "/"},
    };
    OrchCommand command = {.stdin_fd = input, .stdout_fd = output, .stderr_fd = errors, .resize_fd = -1};
    TRY(session_run(&launch, &call->table, &command, &helper->exit_code));
    TRY(read_back(output, program, &helper->output));
    return read_back(errors, program, &helper->errors);
}

void helper_free(Helper *helper)
{
    buf_free(&helper->output);
    buf_free(&helper->errors);
}
