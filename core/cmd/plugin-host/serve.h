/* The helper's side of an isolated plugin: loads it, and makes the calls that the agent sends. See
 * plugin/isolate/message.h. */
#pragma once

/* Returns the process's exit status once the agent has closed the control socket, or has died. */
int plugin_serve(void);
