/* Starts a browser, and knows the addresses of the web page. */
#include "cmd/orch/cli/browser.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include "cmd/orch/cli/get.h"
#include "cmd/orch/cli/print.h"
#include "net/http/url.h"

void open_browser(const char *url)
{
    char *words[] = {(char *)text_or(getenv("BROWSER"), "xdg-open"), (char *)url, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    pid_t child;
    (void)posix_spawnp(&child, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
}

char *web_page_url(const Cli *cli, const char *view)
{
    return xasprintf("%s/ui/%s", cli->address, view);
}

char *web_page_view_of(const json_t *thing)
{
    bool is_alloc = get(thing, "ClientStatus"), is_node = get(thing, "SchedulingEligibility");
    Buf view = {0};
    buf_add_text(&view, is_alloc ? "allocations/" : is_node ? "clients/" : "jobs/");
    url_add_encoded(&view, get_text(thing, !is_alloc && get(thing, "JobID") ? "JobID" : "ID"));
    if (!is_alloc && !is_node) {
        buf_add_char(&view, '@');
        url_add_encoded(&view, text_or(get_text(thing, "Namespace"), "default"));
    }
    return buf_take(&view);
}

void show_view_on_web_page(Cli *cli, const char *view)
{
    if (!cli_switch(cli, "ui"))
        return;
    cli_set(cli, "ui", "false");
    AUTO_FREE char *url = web_page_url(cli, view);
    print_problem("On the web page", url);
    open_browser(url);
}

void show_on_web_page(Cli *cli, const json_t *thing)
{
    AUTO_FREE char *view = cli_switch(cli, "ui") ? web_page_view_of(thing) : NULL;
    show_view_on_web_page(cli, view);
}
