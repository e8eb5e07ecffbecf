/* orch-fetch downloads one artifact into an allocation's folder. The plugin runs it: see ../request.h. */
#include <errno.h>
#include <ftw.h>
#include <locale.h>
#include <sys/stat.h>

#include "clone.h"
#include "download.h"
#include "failure.h"
#include "install.h"
#include "orch/util/text.h"

enum {
    OPEN_FOLDERS = 16,
};

/* What is left goes with the allocation. */
static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static bool fetch_repository(OrchCall *call, const Request *request, const Source *source)
{
    ORCH_AUTO_FREE char *scratch = orch_format("%s/.clone-XXXXXX", request->root);
    if (!mkdtemp(scratch))
        return orch_fail(call, ORCH_FAILED, "cannot make a folder in %s: %s", request->root, strerror(errno));
    ORCH_AUTO_FREE char *tree = orch_format("%s/tree", scratch);
    bool fetched = clone_repository(call, request, source, scratch) && install_tree(call, request, source, tree);
    nftw(scratch, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return fetched;
}

static bool fetch_file(OrchCall *call, const Request *request, const Source *source)
{
    ORCH_AUTO_CLOSE int fd = -1;
    return download(call, request, source, &fd) && install_download(call, request, source, fd);
}

static bool run(OrchCall *call)
{
    json_auto_t *json = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    Request request;
    if (json_unpack(json, REQUEST_FORMAT, REQUEST_MEMBERS(&, request)) != 0)
        return orch_fail(call, ORCH_INVALID,
                         "orch-fetch downloads an artifact for a task. The agent starts it; it has no use by hand.");
    AUTO_SOURCE Source source = {0};
    bool fetched = source_parse(call, request.source, request.options, &source) &&
                   (source.is_git ? fetch_repository : fetch_file)(call, &request, &source);
    return fetched || fail_within(call, "the artifact %s", source.shown);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the names in archives */
    umask(022);
    OrchLocalCall local = orch_local_call(-1);
    if (run(&local.call))
        return 0;
    fprintf(stderr, "%s\n", local.message);
    return local.retry ? FETCH_EXIT_RETRY : FETCH_EXIT_FINAL;
}
