/* The field tables of templates. */
#include "model/job/template.h"

/* clang-format off */
const Type change_script_type = TYPE(ChangeScript,
    FIELD(ChangeScript, command, STRING, 1, "Command", .file = "command"),
    FIELD(ChangeScript, args, STRINGS, 2, "Args", .file = "args"),
    FIELD(ChangeScript, timeout_ns, DURATION, 3, "Timeout", .file = "timeout", .flags = FIELD_OPTIONAL, .default_number = 5 * SECOND),
    FIELD(ChangeScript, fail_on_error, BOOL, 4, "FailOnError", .file = "fail_on_error", .flags = FIELD_OPTIONAL));

const Type template_wait_type = TYPE(TemplateWait,
    FIELD(TemplateWait, min_ns, DURATION, 1, "Min", .file = "min", .flags = FIELD_OPTIONAL),
    FIELD(TemplateWait, max_ns, DURATION, 2, "Max", .file = "max", .flags = FIELD_OPTIONAL));

const Type template_type = TYPE(Template,
    FIELD(Template, destination, STRING, 1, "DestPath", .file = "destination", .flags = FIELD_NAMING),
    FIELD(Template, source, STRING, 2, "SourcePath", .file = "source"),
    FIELD(Template, data, STRING, 3, "EmbeddedTmpl", .file = "data"),
    FIELD(Template, change_mode, STRING, 4, "ChangeMode", .file = "change_mode", .default_text = "restart"),
    FIELD(Template, change_script, RECORD, 5, "ChangeScript", .file = "change_script", .type = &change_script_type),
    FIELD(Template, change_signal, STRING, 6, "ChangeSignal", .file = "change_signal"),
    FIELD(Template, once, BOOL, 7, "Once", .file = "once", .flags = FIELD_OPTIONAL),
    FIELD(Template, splay_ns, DURATION, 8, "Splay", .file = "splay", .flags = FIELD_OPTIONAL, .default_number = 5 * SECOND),
    FIELD(Template, perms, STRING, 9, "Perms", .file = "perms", .default_text = "0644"),
    FIELD(Template, uid, INT, 10, "Uid", .file = "uid", .flags = FIELD_OPTIONAL, .default_number = -1),
    FIELD(Template, gid, INT, 11, "Gid", .file = "gid", .flags = FIELD_OPTIONAL, .default_number = -1),
    FIELD(Template, left_delimiter, STRING, 12, "LeftDelim", .file = "left_delimiter", .default_text = "{{"),
    FIELD(Template, right_delimiter, STRING, 13, "RightDelim", .file = "right_delimiter", .default_text = "}}"),
    FIELD(Template, env, BOOL, 14, "Envvars", .file = "env", .flags = FIELD_OPTIONAL),
    FIELD(Template, vault_grace_ns, DURATION, 15, "VaultGrace", .file = "vault_grace", .flags = FIELD_OPTIONAL),
    FIELD(Template, wait, RECORD, 16, "Wait", .file = "wait", .type = &template_wait_type),
    FIELD(Template, error_on_missing_key, BOOL, 17, "ErrMissingKey", .file = "error_on_missing_key", .flags = FIELD_OPTIONAL));
/* clang-format on */
