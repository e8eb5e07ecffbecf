/* A number that a release has stored or sent keeps its meaning: each line of tests/releases/wire_numbers.txt still
 * holds. What is new passes. To freeze that too, before a release:
 *
 *     build/tests/unit/releases/test_releases_wire_numbers new >> tests/releases/wire_numbers.txt
 *
 * Edit a line only to follow a change of name or wording, and remove none. A type that is packed by itself, and not as
 * a field of another, must be added to `describe_all`. */
#include <stdio.h>

#include "base/file.h"
#include "model/protocol.h"
#include "model/query.h"
#include "server/backup.h"
#include "server/peers.h"
#include "shim/protocol.h"
#include "state/command.h"
#include "state/rows.h"
#include "support/loop.h"

extern const Type *const private_header_type, *const private_keyring_type, *const private_plaintext_type,
                                                                               *const private_entry_type,
                                                                                   *const private_node_meta_type,
                                                                                       *const private_frame_type;

#define KIND(name) [FIELD_##name] = #name
static const char *const kind_names[FIELD_COMPUTED] = {
    KIND(BOOL),       KIND(ENUM),    KIND(INT),   KIND(DURATION), KIND(TIME), KIND(FLOAT),
    KIND(ID),         KIND(STRING),  KIND(BYTES), KIND(STRINGS),  KIND(INTS), KIND(IDS),
    KIND(STRING_MAP), KIND(INT_MAP), KIND(VALUE), KIND(RECORD),   KIND(LIST), KIND(MAP)};

typedef struct {
    Strings lines;
    VEC(const Type *) seen;
} Description;

#define SAY(...) vec_push(&out->lines, xasprintf(__VA_ARGS__))

static void describe(Description *out, const Type *type)
{
    VEC_EACH (seen, &out->seen)
        if (seen == type)
            return;
    vec_push(&out->seen, type);
    TYPE_EACH_FIELD (field, type) {
        if (!field->wire)
            continue;
        if (!text_after(field->json, type->name) || !kind_names[field->kind])
            fail_msg("field %d of %s was compiled without members.h, or is of a new kind", field->wire, type->name);
        for (const Field *earlier = type->fields; earlier < field; earlier++)
            if (earlier->wire == field->wire)
                fail_msg("%s has the number of %s", field->json, earlier->json);
        if (field->kind == FIELD_RECORD || field->kind == FIELD_LIST || field->kind == FIELD_MAP) {
            SAY("%s %d %s %s", field->json, field->wire, kind_names[field->kind], field->type->name);
            describe(out, field->type);
        } else {
            SAY("%s %d %s", field->json, field->wire, kind_names[field->kind]);
        }
        for (int value = 0; field->kind == FIELD_ENUM && field->names[value]; value++)
            SAY("%s = %d \"%s\"", field->json, value, field->names[value]);
    }
}

#define CONSTANT(name) SAY(#name " = %d", name)
#define SHIM_MEMBER(name)                                                                                              \
    SAY("ShimStatus." #name " at %zu size %zu", offsetof(ShimStatus, name), sizeof((ShimStatus){0}.name))

static void describe_shim(Description *out)
{
    SHIM_MEMBER(format);
    SHIM_MEMBER(phase);
    SHIM_MEMBER(shim_pid);
    SHIM_MEMBER(pid);
    SHIM_MEMBER(start_ticks);
    SHIM_MEMBER(boot_id);
    SHIM_MEMBER(exit_code);
    SHIM_MEMBER(signal);
    SHIM_MEMBER(exited_unix_ns);
    SHIM_MEMBER(lost_log_bytes);
    SHIM_MEMBER(message);
    CONSTANT(SHIM_STARTED);
    CONSTANT(SHIM_EXITED);
    CONSTANT(SHIM_FAILED);
}

static Strings describe_all(void)
{
    const Type *const stored[] = {&command_type,       &task_states_type,     &backup_type,
                                  private_header_type, private_keyring_type,  private_plaintext_type,
                                  private_entry_type,  private_node_meta_type};
    const Type *const sent[] = {
        &register_request_type, &heartbeat_request_type, &heartbeat_reply_type, &pull_request_type, &pull_reply_type,
        &report_request_type,   &watch_request_type,     &watch_reply_type,     &hello_type,        private_frame_type};
    Description description = {0}, *out = &description;
    for (int table = 0; table < TABLE_COUNT; table++) {
        SAY("table %d %s", table, table_kinds[table].type->name);
        describe(out, table_kinds[table].type);
    }
    for (size_t at = 0; at < COUNT_OF(stored); at++)
        describe(out, stored[at]);
    for (size_t at = 0; at < COUNT_OF(sent); at++)
        describe(out, sent[at]);
    describe_shim(out);
    CONSTANT(METHOD_REGISTER);
    CONSTANT(METHOD_HEARTBEAT);
    CONSTANT(METHOD_PULL);
    CONSTANT(METHOD_REPORT);
    CONSTANT(METHOD_HELLO);
    CONSTANT(METHOD_WATCH);
    vec_free(&out->seen);
    strings_sort(&out->lines);
    return out->lines;
}

/* Takes each frozen line out of `lines`, once, since two tables may describe one struct. Returns those not found. */
static Strings take_frozen(Strings *lines)
{
    AUTO_BUF Buf text = {0};
    assert_succeeds(file_read(FROZEN, SIZE_MAX / 2, &text));
    AUTO_STRINGS Strings frozen = strings_split(buf_text(&text), '\n');
    Strings broken = {0};
    VEC_EACH (line, &frozen) {
        size_t at = 0;
        while (at < lines->count && !text_equal(lines->items[at], line))
            at++;
        if (at == lines->count) {
            strings_add(&broken, line);
        } else {
            free(lines->items[at]);
            vec_remove(lines, at);
        }
    }
    return broken;
}

static void no_number_is_moved_retyped_or_removed(void **state)
{
    (void)state;
    AUTO_STRINGS Strings lines = describe_all();
    size_t described = lines.count;
    AUTO_STRINGS Strings broken = take_frozen(&lines);
    VEC_EACH (line, &broken)
        print_error("no longer true: %s\n", line);
    assert_int_equal(broken.count, 0);
    assert_true(lines.count < described);
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "new")) {
        AUTO_STRINGS Strings lines = describe_all();
        AUTO_STRINGS Strings broken = take_frozen(&lines);
        VEC_EACH (line, &lines)
            puts(line);
        return broken.count > 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_number_is_moved_retyped_or_removed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
