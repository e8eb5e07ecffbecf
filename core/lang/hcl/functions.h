/* The functions of the language: how they are declared, and what they are given. */
#pragma once

#include "lang/hcl/convert.h"
#include "lang/hcl/eval.h"

typedef struct {
    Hcl *hcl;
    const HclExpr *expression;
    const HclValue **arguments; /* converted as the function's parameters say */
    size_t count;
} Call;

/* A parameter is a letter, and `*` after the last lets it come any number of times:
 *     s string    n number    i integer    a anything but null    ? anything
 *     q list or tuple, as it is    c the same or a set    m map or object
 *     L list of strings    l list    S set
 * A table of functions ends with zeros. */
typedef struct {
    const char *name, *parameters;
    const HclValue *(*run)(Call *call);
} Function;

extern const Function collection_functions[], crypto_functions[], encoding_functions[], file_functions[],
    format_functions[], network_functions[], number_functions[], text_functions[], time_functions[], yaml_functions[];

const HclValue *hcl_eval_call(Hcl *hcl, const HclExpr *expression, const HclScope *scope);

/* Reports the cause after the function's name. Returns NULL. */
void *call_fail(Call *call, const char *format, ...) PRINTF_LIKE(2, 3);
/* A string of bytes from outside, which must be UTF-8 without NUL. */
const HclValue *call_checked_string(Call *call, const char *bytes, size_t size);

/* Decodes a string argument, which may have line breaks. */
bool call_decode_base64(Call *call, size_t position, Buf *bytes);

static inline const char *call_text(const Call *call, size_t position)
{
    return call->arguments[position]->text;
}

static inline int64_t call_int(const Call *call, size_t position)
{
    return call->arguments[position]->integer;
}

/* Whether the call is of this function, for those that share their code. */
static inline bool call_is(const Call *call, const char *name)
{
    return strcmp(call->expression->call.name, name) == 0;
}
