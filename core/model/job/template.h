/* The files that a task has rendered for it. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    char *command;
    Strings args;
    int64_t timeout_ns;
    bool fail_on_error;
} ChangeScript;

typedef struct {
    Record record;
    int64_t min_ns, max_ns;
} TemplateWait;

typedef struct {
    Record record;
    char *destination, *source, *data, *change_mode, *change_signal, *perms, *left_delimiter, *right_delimiter;
    ChangeScript *change_script;
    bool once, env, error_on_missing_key;
    int64_t splay_ns, uid, gid, vault_grace_ns;
    TemplateWait *wait;
} Template;

extern const Type change_script_type, template_wait_type, template_type;
