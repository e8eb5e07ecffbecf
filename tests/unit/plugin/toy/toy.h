/* A toy interface, to show what a new one needs: this header, and the table and rules in toy.c. */
#pragma once

#include "orch/plugin.h"

#define ORCH_TOY "test.toy/1"

typedef struct OrchGreeting {
    size_t size;
    int32_t pid;
    char text[64];
} OrchGreeting;

typedef struct OrchToy {
    size_t size;
    int32_t loudness;
    /* Greets each of the names, and writes the greeting to `fd` too, unless that is -1. */
    bool (*greet)(void *self, OrchCall *call, const char *const *names, int fd, OrchGreeting *greeting);
    /* Returns once it is cancelled. */
    bool (*wait)(void *self, OrchCall *call);
} OrchToy;

/* The core's side. */
enum {
    TOY_GREET,
    TOY_WAIT,
};

typedef struct {
    const char *const *names;
    int fd;
} GreetArguments;

extern const struct Interface toy_interface;
