/* orch-fetch downloads one artifact into an allocation's folder. The client runs it: see model/cluster/fetch.h. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "fetch/clone.h"
#include "fetch/download.h"
#include "fetch/install.h"
#include "model/record/record_json.h"

static Error *fetch_repository(const FetchRequest *request, const Source *source)
{
    AUTO_FREE char *scratch = xasprintf("%s/.clone-XXXXXX", request->root);
    if (!mkdtemp(scratch))
        return error_system(errno, "cannot make a folder in %s", request->root);
    AUTO_FREE char *tree = xasprintf("%s/tree", scratch);
    Error *error = clone_repository(request, source, scratch);
    if (!error)
        error = install_tree(request, source, tree);
    error_free(path_remove(scratch)); /* What is left goes with the allocation. */
    return error;
}

static Error *fetch_file(const FetchRequest *request, const Source *source)
{
    AUTO_CLOSE int fd = -1;
    TRY(download(request, source, &fd));
    return install_download(request, source, fd);
}

static Error *run(void)
{
    AUTO_BUF Buf text = {0};
    AUTO_RECORD FetchRequest *request = NULL;
    if (isatty(STDIN_FILENO))
        return error_new(ERROR_INVALID,
                         "orch-fetch downloads an artifact for a task. The agent starts it; it has no use by hand.");
    TRY(fd_read_all(STDIN_FILENO, "the request", 16 * MEBIBYTE, &text));
    TRY(record_parse_json(&fetch_request_type, buf_text(&text), text.size, NULL, &request));
    if (text_is_empty(request->source) || text_is_empty(request->root) || text_is_empty(request->destination))
        return error_new(ERROR_INVALID, "an artifact needs a source and a destination");

    AUTO_SOURCE Source source = {0};
    Error *error = source_parse(request->source, &request->options, &source);
    if (!error)
        error = source.is_git ? fetch_repository(request, &source) : fetch_file(request, &source);
    return error_wrap(error, "the artifact %s", source.shown);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the names in archives */
    umask(022);
    AUTO_ERROR Error *error = run();
    if (!error)
        return 0;
    fprintf(stderr, "%s\n", error->message);
    return error->code == ERROR_UNAVAILABLE ? FETCH_EXIT_RETRY : FETCH_EXIT_FINAL;
}
