/* Opens a plugin's file, checks that it keeps to the ABI, and makes its instance. */
#pragma once

#include "plugin/host/registry.h"

/* Fills in what the file at plugin->path says of itself. An error tells the operator what to do. */
MUST_USE Error *plugin_open(Plugin *plugin);
/* For a file that could not be opened far enough to say what it offers: takes it to offer each interface that fails
 * closed, and whose id it contains. */
void plugin_guess_offers(Plugin *plugin);
/* `settings` may be NULL. */
MUST_USE Error *plugin_create(Plugin *plugin, const PluginOptions *options, const Value *settings);
/* Destroys the instance and closes the file, as far as they exist. What is listed of the plugin stays. */
void plugin_close(Plugin *plugin);
/* Closes it, and forgets what its file said, so that it can be opened again. */
void plugin_forget(Plugin *plugin);
