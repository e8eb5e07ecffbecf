/* The files of the web page, which embed.cmake builds into the program. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name; /* "index.html", "assets/main.js" */
    const char *content_type;
    const char *data;
    size_t size;
} UiFile;

/* Ends with a zeroed row. */
extern const UiFile ui_files[];
/* A digest of them all. The page asks for "assets/VERSION/main.js". */
extern const char ui_version[];
