/* Nomad's commands and flags that orch does not have, so that each is answered by name and not as a typing mistake. */
#pragma once

#include "cmd/orch/cli/command.h"

/* Why there is no command of this whole name, or NULL if Nomad has none either. */
const char *gap_for_command(const char *name);

typedef enum {
    GAP_NEEDLESS, /* orch does as it asks anyway */
    GAP_IGNORED,  /* with a warning */
    GAP_REFUSED,
} GapKind;

typedef struct {
    const char *commands, *flags; /* each a list with commas; a flag may have a `*` */
    FlagKind flag_kind;
    GapKind kind;
    const char *reason;
} FlagGap;

/* NULL if Nomad's command has no such flag either. */
const FlagGap *gap_for_flag(const char *command, const char *flag);
