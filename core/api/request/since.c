/* Reads the parameter `since`. */
#include "api/request/since.h"

Error *request_since(const Request *request, int64_t now_ns, int64_t *since_ns)
{
    const char *since = exchange_query(request->exchange, "since");
    if (text_is_empty(since))
        return NULL;
    size_t digits = strspn(since, "0123456789");
    bool in_days = digits && text_equal(since + digits, "d");
    AUTO_FREE char *length = in_days ? xasprintf("%.*sh", (int)digits, since) : xstrdup(since);
    AUTO_FREE char *instant = xasprintf("%s%s", since, strchr(since, 'T') ? "" : "T00:00:00Z");
    int64_t ago_ns = 0;
    AUTO_ERROR Error *no_length = duration_parse(length, &ago_ns);
    AUTO_ERROR Error *no_instant = no_length ? time_parse(instant, since_ns) : NULL;
    if (no_instant || ago_ns < 0)
        return error_new(ERROR_INVALID,
                         "since: \"%s\" is neither a length of time, such as 12h or 7d, nor a time, such as 2027-01-31 "
                         "or 2027-01-31T18:00:00Z",
                         since);
    if (!no_length)
        *since_ns = now_ns - saturating_multiply(ago_ns, in_days ? 24 : 1);
    return NULL;
}
