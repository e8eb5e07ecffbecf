/* Functions for base64, URLs, JSON and CSV. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/functions.h"

static const HclValue *run_base64encode(Call *call)
{
    AUTO_BUF Buf text = {0};
    base64_encode(&text, call_text(call, 0), call->arguments[0]->size);
    return hcl_buf_string(call->hcl, &text);
}

bool call_decode_base64(Call *call, size_t position, Buf *bytes)
{
    AUTO_BUF Buf joined = {0};
    for (const char *at = call_text(call, position); *at; at++)
        if (*at != '\n' && *at != '\r')
            buf_add_char(&joined, *at);
    if (joined.size % 4)
        return call_fail(call, "the base64 text is cut short, or lacks its padding");
    AUTO_ERROR Error *error = base64_decode(bytes, buf_text(&joined), joined.size);
    return !error || call_fail(call, "%s", error->message);
}

static const HclValue *run_base64decode(Call *call)
{
    AUTO_BUF Buf bytes = {0};
    return call_decode_base64(call, 0, &bytes) ? call_checked_string(call, buf_text(&bytes), bytes.size) : NULL;
}

static const HclValue *run_urlencode(Call *call)
{
    AUTO_BUF Buf text = {0};
    for (const char *at = call_text(call, 0); *at; at++) {
        if (isalnum((uint8_t)*at) || strchr("-_.~ ", *at))
            buf_add_char(&text, (char)(*at == ' ' ? '+' : *at));
        else if (hcl_spend(call->hcl, 1))
            buf_printf(&text, "%%%02X", (uint8_t)*at);
    }
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_jsonencode(Call *call)
{
    AUTO_BUF Buf text = {0};
    hcl_add_json(call->hcl, &text, call->arguments[0]);
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_jsondecode(Call *call)
{
    /* The text is no file of the reading: its problems are moved to the call. */
    Hcl *hcl = call->hcl;
    size_t known = hcl->problems.count;
    const HclExpr *json = hcl_parse_json(hcl, &(HclSource){.text = call_text(call, 0), .base = UINT32_MAX / 2}, false);
    const HclValue *value = json ? hcl_eval_constant(hcl, json) : NULL;
    for (; known < hcl->problems.count; known++) {
        HclProblem *problem = &hcl->problems.items[known];
        problem->message =
            hcl_printf(hcl, "jsondecode(): at byte %u: %s", problem->span.start - UINT32_MAX / 2 + 1, problem->message);
        problem->span = call->expression->span;
    }
    return value;
}

static bool read_csv_field(Call *call, const char **at, Buf *field)
{
    if (**at != '"') {
        size_t size = strcspn(*at, ",\n\"");
        buf_add(field, *at, size - (size && (*at)[size - 1] == '\r' && (*at)[size] != ','));
        *at += size;
    } else {
        for (++*at; **at != '"' || *++*at == '"'; ++*at) {
            if (!**at)
                return call_fail(call, "a quoted field is never closed");
            if (**at != '\r' || (*at)[1] != '\n')
                buf_add_char(field, **at);
        }
        *at += **at == '\r';
    }
    return !**at || **at == ',' || **at == '\n' || call_fail(call, "a quote is out of place before \"%.20s\"", *at);
}

/* Leaves `row` empty at the end of the text. */
static bool read_csv_row(Call *call, const char **at, HclValues *row)
{
    row->count = 0;
    *at += strspn(*at, "\r\n");
    for (bool more = **at; more; *at += more) {
        AUTO_BUF Buf field = {0};
        if (!read_csv_field(call, at, &field) || !hcl_spend(call->hcl, 1))
            return false;
        vec_push(row, hcl_buf_string(call->hcl, &field));
        more = **at == ',';
    }
    return true;
}

static const HclValue *run_csvdecode(Call *call)
{
    AUTO_VEC HclValues header = {0};
    AUTO_VEC HclValues row = {0};
    AUTO_VEC HclValues pairs = {0};
    AUTO_VEC HclValues objects = {0};
    const char *at = call_text(call, 0);
    if (!read_csv_row(call, &at, &header))
        return NULL;
    if (!header.count || hcl_sequence(call->hcl, HCL_SET, header.items, header.count)->count != header.count)
        return call_fail(call, "the first line must name each column once");
    while (read_csv_row(call, &at, &row)) {
        if (!row.count)
            return hcl_sequence(call->hcl, HCL_LIST, objects.items, objects.count);
        if (row.count != header.count)
            return call_fail(call, "row %zu has %zu fields, but the header has %zu", objects.count + 1, row.count,
                             header.count);
        pairs.count = 0;
        for (size_t i = 0; i < row.count; i++) {
            vec_push(&pairs, header.items[i]);
            vec_push(&pairs, row.items[i]);
        }
        vec_push(&objects, hcl_mapping(call->hcl, HCL_OBJECT, &pairs));
    }
    return NULL;
}

const Function encoding_functions[] = {
    {"base64decode", "s", run_base64decode},
    {"base64encode", "s", run_base64encode},
    {"csvdecode", "s", run_csvdecode},
    {"jsondecode", "s", run_jsondecode},
    {"jsonencode", "?", run_jsonencode},
    {"urlencode", "s", run_urlencode},
    {0},
};
