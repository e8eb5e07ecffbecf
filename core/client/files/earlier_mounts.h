/* An agent in a mount namespace of its own, as under systemd's PrivateTmp, gets a new one at each start. The mounts
 * that its running tasks use stay behind in the old one, where their shims are. */
#pragma once

/* Returns a copy, for move_mount, of what is mounted on the folder `name` of `parent` in such a namespace, or -1. It
 * blocks, and needs Linux 5.2. */
int earlier_mount_copy(const char *parent, const char *name);
