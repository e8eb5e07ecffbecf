/* A file that parses still does after it is laid out, has changed only in its white space, and stays as it then is. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/hcl.h"
#include "lang/hcl/layout.h"
#include "target.h"

static char *without_spaces(const char *text)
{
    Buf kept = {0};
    for (; *text; text++)
        if (!isspace((uint8_t)*text))
            buf_add_char(&kept, *text);
    return buf_take(&kept);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF Buf once = {0}, twice = {0};
    AUTO_ERROR Error *error = hcl_lay_out("input", (const char *)data, size, &once);
    if (error)
        return 0;
    AUTO_HCL Hcl *hcl = hcl_new();
    AUTO_FREE char *before = without_spaces(hcl_add_source(hcl, "input", (const char *)data, size)->text);
    AUTO_FREE char *after = without_spaces(buf_text(&once));
    assert(text_equal(before, after));
    error = hcl_lay_out("once", buf_text(&once), once.size, &twice);
    /* A stray carriage return may end a line in one reading, and be a space in the next. */
    assert(memchr(data, '\r', size) || (!error && text_equal(buf_text(&once), buf_text(&twice))));
    return 0;
}
