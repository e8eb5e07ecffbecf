/* An artifact's source is refused with a reason, or gives an address, and for a download a file name. */
#include <assert.h>
#include <string.h>

#include "orch/util/wait.h"
#include "providers/fetch/program/source.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ORCH_AUTO_FREE char *text = strndup(size ? (const char *)data : "", size);
    OrchLocalCall local = orch_local_call(-1);
    AUTO_SOURCE Source source = {0};
    if (source_parse(&local.call, text, NULL, &source))
        assert(*source.url && (source.is_git || source.file_name));
    else
        assert(*local.message);
    assert(source.shown && !strchr(source.shown, '?'));
    return 0;
}
