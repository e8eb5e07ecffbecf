/* What the followers of evaluations, deployments and drains share. */
#pragma once

#include "base/hash.h"
#include "cli/show.h"

enum {
    /* Past this many, allocations are counted and not named. */
    NAMED_ALLOCS = 20
};

/* A zeroed one has told nothing. Free `told`. */
typedef struct {
    Hash told;
    size_t troubles;
} Teller;

/* Prints a line for each allocation that has changed since the last call. Unless they are `named`, only for the first
 * few that are in trouble. */
void tell_allocs(const Cli *cli, Teller *teller, const json_t *allocs, bool named);
