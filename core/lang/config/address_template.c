/* Address templates, as in {{ GetPrivateInterfaces | include "network" "10.0.0.0/8" | attr "address" }}: a source of
 * this machine's addresses, and filters on them. */
#include <ifaddrs.h>
#include <net/if.h>
#include <regex.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/file.h"
#include "base/os/net.h"
#include "lang/config/settings.h"
#include "model/job/subnet.h"

typedef struct {
    char name[IF_NAMESIZE];
    unsigned flags;
    bool has_default_route;
    Subnet address; /* whole, with every bit as its prefix */
} Candidate;
typedef VEC(Candidate) Candidates;

static bool is_in_any(const Candidate *candidate, const char *ranges)
{
    AUTO_STRINGS Strings list = strings_split(ranges, '|');
    VEC_EACH (range, &list) {
        Subnet subnet;
        AUTO_ERROR Error *error = subnet_parse(range, &subnet);
        if (!error && subnet_contains(&subnet, &candidate->address))
            return true;
    }
    return false;
}

static bool is_forwardable(const Candidate *candidate)
{
    return !is_in_any(candidate, "127.0.0.0/8|169.254.0.0/16|::1/128|fe80::/10");
}

static bool is_private(const Candidate *candidate)
{
    return is_in_any(candidate, "10.0.0.0/8|172.16.0.0/12|192.168.0.0/16|100.64.0.0/10|198.18.0.0/15|fc00::/7");
}

static int compare_candidates(const void *a, const void *b)
{
    const Candidate *first = a, *second = b;
    int order = COMPARE(second->has_default_route, first->has_default_route);
    order = order ? order : COMPARE(first->address.address_bits, second->address.address_bits);
    return order ? order : strcmp(first->name, second->name);
}

/* Those of the default route's interface come first, and IPv4 before IPv6. */
static Candidates list_addresses(void)
{
    Candidates all = {0};
    AUTO_BUF Buf routes = {0};
    error_free(file_read("/proc/net/route", 64 * MEBIBYTE, &routes)); /* without it, no interface is preferred */
    struct ifaddrs *list = NULL;
    for (struct ifaddrs *each = getifaddrs(&list) == 0 ? list : NULL; each; each = each->ifa_next) {
        const SocketAddress *address = (const void *)each->ifa_addr;
        if (!address || (address->any.sa_family != AF_INET && address->any.sa_family != AF_INET6))
            continue;
        bool v4 = address->any.sa_family == AF_INET;
        AUTO_FREE char *route = xasprintf("\n%s\t00000000\t", each->ifa_name);
        Candidate candidate = {.flags = each->ifa_flags,
                               .has_default_route = strstr(buf_text(&routes), route),
                               .address = {.address_bits = v4 ? 32 : 128, .prefix_bits = v4 ? 32 : 128}};
        memcpy(candidate.name, each->ifa_name, strnlen(each->ifa_name, IF_NAMESIZE - 1));
        memcpy(candidate.address.bytes, v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr, v4 ? 4 : 16);
        vec_push(&all, candidate);
    }
    if (list)
        freeifaddrs(list);
    vec_sort(&all, compare_candidates);
    return all;
}

static Error *matches_pattern(const char *text, const char *pattern, bool *matches)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return error_new(ERROR_INVALID, "\"%s\" is not a regular expression", pattern);
    *matches = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return NULL;
}

static Error *has_flags(const Candidate *candidate, const char *wanted, bool *matches)
{
    const struct {
        const char *name;
        bool on;
    } flags[] = {{"up", candidate->flags & IFF_UP},
                 {"down", !(candidate->flags & IFF_UP)},
                 {"loopback", candidate->flags & IFF_LOOPBACK},
                 {"forwardable", is_forwardable(candidate)},
                 {"global unicast", is_forwardable(candidate)},
                 {"private", is_private(candidate)},
                 {"public", is_forwardable(candidate) && !is_private(candidate)},
                 {"link-local unicast", is_in_any(candidate, "169.254.0.0/16|fe80::/10")},
                 {"default", candidate->has_default_route}};
    AUTO_STRINGS Strings names = strings_split(wanted, '|');
    *matches = true;
    VEC_EACH (name, &names) {
        size_t i = 0;
        while (i < COUNT_OF(flags) && !text_equal(flags[i].name, name))
            i++;
        if (i == COUNT_OF(flags))
            return error_new(ERROR_INVALID, "there is no flag \"%s\"", name);
        *matches &= flags[i].on;
    }
    return NULL;
}

static Error *test(const Candidate *candidate, const char *selector, const char *wanted, bool *matches)
{
    if (text_equal(selector, "name") || text_equal(selector, "address"))
        return matches_pattern(*selector == 'n' ? candidate->name : subnet_address(&candidate->address).text, wanted,
                               matches);
    if (text_equal(selector, "flags") || text_equal(selector, "flag"))
        return has_flags(candidate, wanted, matches);
    if (text_equal(selector, "network"))
        *matches = is_in_any(candidate, wanted);
    else if (text_equal(selector, "type"))
        *matches = strcasestr(wanted, candidate->address.address_bits == 32 ? "ipv4" : "ipv6");
    else if (text_equal(selector, "rfc") && text_equal(wanted, "1918"))
        *matches = is_in_any(candidate, "10.0.0.0/8|172.16.0.0/12|192.168.0.0/16");
    else
        return error_new(ERROR_UNSUPPORTED,
                         "orch selects by name, address, network, type, flags and rfc 1918, not by %s %s", selector,
                         wanted);
    return NULL;
}

static Error *filter(Candidates *candidates, const char *selector, const char *wanted, bool include)
{
    size_t kept = 0;
    VEC_EACH (candidate, candidates) {
        bool matches = false;
        TRY(test(&candidate, selector, wanted, &matches));
        if (matches == include)
            candidates->items[kept++] = candidate;
    }
    candidates->count = kept;
    return NULL;
}

/* One step of the pipeline. Sets `attribute` to what the result shows of the first address. */
static Error *apply(Candidates *candidates, const Strings *words, const char **attribute)
{
    static const char *const sources[][2] = {
        {"GetAllInterfaces", ""},       {"GetDefaultInterfaces", "default"},  {"GetPrivateInterfaces", "up|private"},
        {"GetPrivateIP", "up|private"}, {"GetPublicInterfaces", "up|public"}, {"GetPublicIP", "up|public"}};
    const char *name = words->count ? words->items[0] : "", *last = words->count ? vec_last(words) : "";
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (text_equal(name, sources[i][0]) && words->count == 1)
            return filter(candidates, "flags", sources[i][1], true);
    if (text_equal(name, "GetInterfaceIP") && words->count == 2) {
        TRY(filter(candidates, "name", last, true));
        return filter(candidates, "flags", "forwardable", true);
    }
    if ((text_equal(name, "include") || text_equal(name, "exclude")) && words->count == 3)
        return filter(candidates, words->items[1], last, *name == 'i');
    if (text_equal(name, "attr") && words->count == 2 && (text_equal(last, "name") || text_equal(last, "address")))
        *attribute = *last == 'n' ? "name" : "address";
    else if (!(text_equal(name, "limit") && text_equal(last, "1")) &&
             !(text_equal(name, "sort") && text_after(last, "default")))
        return error_new(ERROR_UNSUPPORTED, "orch does not know the step \"%s\" with these arguments", name);
    return NULL;
}

/* Reads the words of one step, up to a | or the closing braces. */
static Error *read_step(const char **at, Strings *words)
{
    while (*(*at += strspn(*at, " \t-")) != '|' && !text_after(*at, "}}")) {
        bool quoted = **at == '"' || **at == '`';
        const char *start = *at + quoted, *end = quoted ? strchr(start, **at) : start + strcspn(start, " \t|}");
        if (!end || !*end || (!quoted && end == start))
            return error_new(ERROR_INVALID, "a quote or the {{ is never closed");
        vec_push(words, xmemdup(start, (size_t)(end - start)));
        *at = end + quoted;
    }
    return NULL;
}

static Error *expand_one(const char **at, Buf *out)
{
    AUTO_VEC Candidates candidates = list_addresses();
    const char *attribute = "address";
    do {
        AUTO_STRINGS Strings words = {0};
        TRY(read_step(at, &words));
        TRY(apply(&candidates, &words, &attribute));
    } while (*(*at)++ == '|');
    ++*at;
    if (!candidates.count)
        return error_new(ERROR_NOT_FOUND, "no address of this machine matches");
    buf_add_text(out, *attribute == 'n' ? candidates.items[0].name : subnet_address(&candidates.items[0].address).text);
    return NULL;
}

Error *address_template_expand(char **text)
{
    AUTO_BUF Buf out = {0};
    const char *at = *text;
    for (const char *opening; (opening = strstr(at, "{{"));) {
        buf_add(&out, at, (size_t)(opening - at));
        at = opening + 2;
        TRY_WRAP(expand_one(&at, &out), "%s", *text);
    }
    buf_add_text(&out, at);
    text_set(text, buf_text(&out));
    return NULL;
}
