/* The steps that a launcher takes before its task runs. Each ends the process, by launcher_die, if it fails. */
#pragma once

#include "util/launcher/options.h"

typedef struct {
    char text[32];
} FdPath;

/* namespaces.c */
void launcher_make_namespaces(const Options *options);
void launcher_join_namespaces(const Options *options);
/* A container's limits on its resources, such as open files. */
void launcher_set_limits(const Options *options);

/* mounts.c. A target is a path below the working directory, which is the root that is being built. */
FdPath launcher_fd_path(int fd);
/* Opens it with O_PATH, and makes what is missing. No link is followed. */
int launcher_open_target(const char *target, bool is_folder);
void launcher_bind(const char *source, const char *target, bool is_folder, bool read_only, bool slave);
/* Mounts /dev, /proc and /sys. Returns a descriptor of /dev. */
int launcher_mount_kernel(const Options *options);
/* After the other mounts, which might cover them. Closes `dev`. */
void launcher_add_devices(const Options *options, int dev);
/* Makes the working directory the root, and leaves the host's mounts behind. */
void launcher_pivot(const Options *options);

/* root.c and image_root.c. In a new mount namespace, each builds the task's root, and enters it. */
void launcher_enter_root(const Options *options);
void launcher_enter_image(const Options *options);
/* In that root: opens a path with O_PATH, or returns -1. It follows no link of /proc that leads to what a process has
 * open, since the launcher could reach the host's files by one that the container may not follow. */
int launcher_find_in_image(const char *path);

/* volume.c. Copies the contents, owner and mode of a folder into another, if that is empty. */
void launcher_fill_volume(int from, int to, const char *target);

/* image_user.c. In a container's root: sets the ids from the names, and returns the user's home. */
const char *launcher_find_user(Options *options);

/* filter.c. An exec task's filter refuses some system calls, and a container's allows only some. */
void launcher_filter_task(uint64_t capabilities);
/* Returns a descriptor for launcher_filter_container, or -1 if there is to be no filter. */
int launcher_open_filter(const Options *options);
void launcher_filter_container(int filter);

/* confine.c. Gives up for good all that the task is not to have: root, capabilities and dangerous system calls. */
void launcher_confine(const Options *options);
void launcher_confine_container(const Options *options, int filter);

/* terminal.c. A terminal between the launcher's streams and a container's process. */
typedef struct {
    int master, slave; /* -1 if there is none */
    int signals;       /* readable while one is pending */
    bool is_users;     /* the launcher is on a user's terminal, which gives the input and the size */
    char typed[1024];  /* not yet taken by the master */
    size_t typed_bytes;
} Terminal;

/* In the namespace that is to have it. */
void terminal_open(Terminal *terminal, const char *multiplexer, bool is_users);
/* Carries bytes until a signal is pending. */
void terminal_relay(Terminal *terminal);
void terminal_resize(const Terminal *terminal);
/* Passes on the last output. */
void terminal_drain(Terminal *terminal);
