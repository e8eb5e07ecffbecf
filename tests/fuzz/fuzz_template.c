/* A template is refused with its line, or renders within its limits; and what the check refuses never renders. */
#include "../support/template_world.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = size ? (const char *)data : "";
    Template block = {.error_on_missing_key = size % 2};
    AUTO_RENDERING Rendering rendering = {0};
    AUTO_ERROR Error *refusal = template_check(&block, text, size),
                     *error = sample_render(&block, text, size, &rendering);
    assert(!refusal || (error && text_equal(error->message, refusal->message)));
    assert(!error || text_after(error->message, "line "));
    assert(rendering.text.size <= TEMPLATE_MAX_BYTES + 1024);
    AUTO_STRING_MAP StringMap variables = {0};
    error_free(template_parse_env(text, size, &variables));
    return 0;
}
