/* `orch login`: gets a token for a JWT, or by a visit to an OIDC provider, which sends the browser back to a port here.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/data/id.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/net.h"
#include "cmd/orch/cli/browser.h"
#include "cmd/orch/cluster_commands/acl.h"
#include "net/http/url.h"

#define CALLBACK_PATH "/oidc/callback"
#define LONGEST_WAIT (10 * MINUTE)

enum {
    LONGEST_REQUEST = 16 << 10,
    /* A browser may open a connection that it never uses. */
    SILENCE_S = 2,
};

static Error *read_query(const char *query, StringMap *parameters)
{
    AUTO_FREE char *text = xmemdup(query, strcspn(query, " \r\n"));
    AUTO_STRINGS Strings pairs = strings_split(text, '&');
    VEC_EACH (pair, &pairs) {
        AUTO_FREE char *decoded = NULL;
        TRY(url_decode(pair, strlen(pair), true, &decoded));
        if (strchr(decoded, '='))
            string_map_assign(parameters, decoded);
    }
    return NULL;
}

/* Answers one connection, and says whether it was the provider's redirect with this state. */
static bool take_callback(int listener, const char *state, StringMap *parameters)
{
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = SILENCE_S}, sizeof(struct timeval));
    AUTO_BUF Buf request = {0};
    for (ssize_t got; request.size < LONGEST_REQUEST && !strstr(buf_text(&request), "\r\n\r\n") &&
                      (got = read(fd, buf_room(&request, LONGEST_REQUEST), LONGEST_REQUEST)) > 0;)
        buf_resize(&request, request.size + (size_t)got);
    const char *query = text_after(buf_text(&request), "GET " CALLBACK_PATH "?");
    string_map_free(parameters);
    AUTO_ERROR Error *error = read_query(text_or_empty(query), parameters);
    bool is_ours = query && !error && text_equal(string_map_get(parameters, "state"), state);
    AUTO_FREE char *answer = xasprintf("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n%s\n",
                                       is_ours ? "200 OK" : "404 Not Found",
                                       is_ours ? "You can close this page, and go back to the terminal."
                                               : "This is not the sign-in that orch awaits.");
    send(fd, answer, strlen(answer), MSG_NOSIGNAL);
    return is_ours;
}

static Error *await_callback(int listener, const char *url, StringMap *parameters)
{
    AUTO_STRING_MAP StringMap sent = {0};
    TRY(read_query(strchr(url, '?') ? strchr(url, '?') + 1 : "", &sent));
    for (int64_t end_ns = clock_monotonic_ns() + LONGEST_WAIT; clock_monotonic_ns() < end_ns;) {
        if (poll(&(struct pollfd){listener, .events = POLLIN}, 1, (int)timer_ms(end_ns - clock_monotonic_ns())) <= 0 ||
            !take_callback(listener, string_map_get(&sent, "state"), parameters))
            continue;
        const char *refusal = string_map_get(parameters, "error");
        return refusal ? error_new(ERROR_DENIED, "the provider refused: %s %s", refusal,
                                   text_or_empty(string_map_get(parameters, "error_description")))
                       : NULL;
    }
    return error_new(ERROR_TIMEOUT, "nobody signed in within %s", duration_format(LONGEST_WAIT).text);
}

static Error *listen_at(const char *address, int *listener)
{
    AUTO_FREE char *host = NULL;
    int port;
    SocketAddress resolved;
    TRY(address_split(address, &host, &port));
    TRY(address_resolve(host, port, &resolved));
    return socket_listen(&resolved, listener);
}

static Error *login_by_oidc(Cli *cli, const char *method, json_t **token)
{
    const char *address = text_or(cli_text(cli, "oidc-callback-addr"), "localhost:4649");
    AUTO_CLOSE int listener = -1;
    TRY_WRAP(listen_at(address, &listener), "-oidc-callback-addr");
    AUTO_FREE char *redirect_uri = xasprintf("http://%s" CALLBACK_PATH, address);
    IdText nonce = id_format(id_new());
    AUTO_JSON json_t *begun = NULL;
    TRY(remote_put(cli,
                   BODY("{ss ss ss}", "AuthMethodName", method, "RedirectURI", redirect_uri, "ClientNonce", nonce.text),
                   &begun, "/v1/acl/oidc/auth-url"));
    const char *url = get_text(begun, "AuthURL");
    if (!text_after(url, "https://") && !text_after(url, "http://"))
        return error_new(ERROR_FAILED, "the agent gave no web address to sign in at");
    print_problem("Sign in at", url);
    open_browser(url);
    AUTO_STRING_MAP StringMap back = {0};
    TRY(await_callback(listener, url, &back));
    return remote_put(cli,
                      BODY("{ss ss ss ss? ss? ss?}", "AuthMethodName", method, "RedirectURI", redirect_uri,
                           "ClientNonce", nonce.text, "State", string_map_get(&back, "state"), "Code",
                           string_map_get(&back, "code"), "Iss", string_map_get(&back, "iss")),
                      token, "/v1/acl/oidc/complete-auth");
}

static Error *login_by_jwt(Cli *cli, const char *method, json_t **token)
{
    const char *given = cli_text(cli, "login-token");
    if (!given)
        return cli_misuse(cli, "\"%s\" is a JWT auth method, so give the JWT with -login-token", method);
    AUTO_BUF Buf text = {0};
    TRY(acl_read_inline(given, &text));
    AUTO_FREE char *jwt = text_trimmed(buf_text(&text));
    return remote_put(cli, BODY("{ss ss}", "AuthMethodName", method, "LoginToken", jwt), token, "/v1/acl/login");
}

static Error *login(Cli *cli)
{
    const char *name = cli_text(cli, "method");
    AUTO_JSON json_t *methods = NULL;
    AUTO_JSON json_t *token = NULL;
    TRY(remote_get(cli, &methods, "/v1/acl/auth-methods"));
    const json_t *method = NULL;
    JSON_EACH (each, methods)
        if (name ? get_is(each, "Name", name) : get_bool(each, "Default"))
            method = each;
    if (!method)
        return name
                   ? error_new(ERROR_NOT_FOUND, "there is no auth method \"%s\"; see `orch acl auth-method list`", name)
                   : cli_misuse(cli, "no auth method is the default, so name one with -method");
    TRY((get_is(method, "Type", "OIDC") ? login_by_oidc : login_by_jwt)(cli, get_text(method, "Name"), &token));
    return acl_show_token(cli, token);
}

const Command login_commands[] = {
    {"login", NULL, "Sign in, and get a token",
     "With an OIDC method it opens a browser, by $BROWSER or xdg-open. To use the token:\n\n"
     "export ORCH_TOKEN=$(orch login -t '{{ .SecretID }}')",
     FLAGS(TEXT("method", "NAME", "The auth method, if not the default one."),
           TEXT("login-token", "JWT", "For a JWT method: the JWT, or @FILE, or - for standard input."),
           TEXT("oidc-callback-addr", "HOST:PORT", "Where the browser comes back to. The default is localhost:4649."),
           JSON_FLAG),
     .run = login},
    {0},
};
