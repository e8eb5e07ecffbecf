/* Shows things in the user's browser. */
#pragma once

#include <jansson.h>

#include "cmd/orch/cli/command.h"

/* By $BROWSER or xdg-open, without waiting. It says nothing if there is no browser, so print the address too. */
void open_browser(const char *url);

/* The address of a view of the agent's web page, such as "jobs". The caller frees these. */
char *web_page_url(const Cli *cli, const char *view);
/* The view for a job, an allocation or a node, or that of the job of an evaluation or a deployment. */
char *web_page_view_of(const json_t *thing);

#define UI_FLAG SWITCH("ui", "Also show it on the web page, in a browser.")
/* These obey that flag, once for each command. */
void show_on_web_page(Cli *cli, const json_t *thing);
void show_view_on_web_page(Cli *cli, const char *view);
