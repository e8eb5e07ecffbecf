/* A number that a release has stored or sent keeps its meaning: each line of tests/releases/wire_numbers.txt still
 * holds. What is new must name a cluster version above the last release's. To freeze that too, before a release:
 *
 *     build/tests/unit/releases/test_releases_wire_numbers new >> tests/releases/wire_numbers.txt
 *
 * Edit a line only to follow a change of name or wording, and remove none. A type that is packed by itself, and not as
 * a field of another, must be added to `describe_all`. */
#include <stdio.h>

#include "base/os/file.h"
#include "cmd/shim/protocol.h"
#include "model/cluster/protocol.h"
#include "model/cluster/query.h"
#include "server/backup.h"
#include "server/peers.h"
#include "state/command.h"
#include "state/history.h"
#include "state/rows.h"
#include "support/loop.h"

extern const Type *const private_header_type, *const private_keyring_type, *const private_plaintext_type,
                                                                               *const private_entry_type,
                                                                                   *const private_node_meta_type,
                                                                                       *const private_frame_type;
extern const Type *const private_held_type;

#define KIND(name) [FIELD_##name] = #name
static const char *const kind_names[FIELD_COMPUTED] = {
    KIND(BOOL),       KIND(ENUM),    KIND(INT),   KIND(DURATION), KIND(TIME), KIND(FLOAT),
    KIND(ID),         KIND(STRING),  KIND(BYTES), KIND(STRINGS),  KIND(INTS), KIND(IDS),
    KIND(STRING_MAP), KIND(INT_MAP), KIND(VALUE), KIND(RECORD),   KIND(LIST), KIND(MAP)};

typedef struct {
    const Type *type;
    int64_t since;
} Reached;

typedef struct {
    Strings lines;
    VEC(Reached) reached;
    VEC(const Type *) seen;
} Description;

#define SAY(...) vec_push(&out->lines, xasprintf(__VA_ARGS__))

#define SINCE " since "
#define RELEASED "released version "

/* Adds the version to the last line. */
static void say_since(Description *out, int64_t version)
{
    if (version > FIRST_CLUSTER_VERSION) {
        AUTO_FREE char *line = vec_pop(&out->lines);
        SAY("%s" SINCE "%d", line, (int)version);
    }
}

/* `since` is the version of the field that leads to it, which its own fields need not repeat. */
static void describe(Description *out, const Type *type, int64_t since)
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
        bool nests = field->kind == FIELD_RECORD || field->kind == FIELD_LIST || field->kind == FIELD_MAP;
        int64_t version = MAX(since, field->since);
        SAY("%s %d %s%s%s", field->json, field->wire, kind_names[field->kind], nests ? " " : "",
            nests ? field->type->name : "");
        say_since(out, version);
        if (nests)
            vec_push(&out->reached, (Reached){field->type, version});
        for (uint8_t value = 0; field->kind == FIELD_ENUM && field->names[value]; value++) {
            SAY("%s = %d \"%s\"", field->json, value, field->names[value]);
            say_since(out, MAX(version, field_value_version(field, value)));
        }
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
    SHIM_MEMBER(cpu_time_ns);
    SHIM_MEMBER(peak_memory_bytes);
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
        if (table_kinds[table].since)
            SAY("table %d %s" SINCE "%d", table, table_kinds[table].type->name, (int)table_kinds[table].since);
        else
            SAY("table %d %s", table, table_kinds[table].type->name);
        describe(out, table_kinds[table].type, table_kinds[table].since ?: FIRST_CLUSTER_VERSION);
    }
    describe(out, &alloc_summary_type, CHANGE_HISTORY);
    const Type *const since_second[] = {
        &volume_report_request_type, &sign_request_type, &sign_reply_type, &turn_request_type,
        &drain_request_type,         &drain_reply_type,  private_held_type};
    for (size_t at = 0; at < COUNT_OF(since_second); at++)
        describe(out, since_second[at], 2);
    for (size_t at = 0; at < COUNT_OF(stored); at++)
        describe(out, stored[at], FIRST_CLUSTER_VERSION);
    for (size_t at = 0; at < COUNT_OF(sent); at++)
        describe(out, sent[at], FIRST_CLUSTER_VERSION);
    /* A type is as old as the oldest field that leads to it. */
    for (int64_t version = FIRST_CLUSTER_VERSION; version <= UINT8_MAX; version++)
        for (size_t at = 0; at < out->reached.count; at++)
            if (out->reached.items[at].since == version)
                describe(out, out->reached.items[at].type, version);
    describe_shim(out);
    CONSTANT(METHOD_REGISTER);
    CONSTANT(METHOD_HEARTBEAT);
    CONSTANT(METHOD_PULL);
    CONSTANT(METHOD_REPORT);
    CONSTANT(METHOD_HELLO);
    CONSTANT(METHOD_WATCH);
    CONSTANT(METHOD_SIGN);
    CONSTANT(METHOD_TURN);
    CONSTANT(METHOD_CERTIFY);
    CONSTANT(METHOD_DRAIN);
    CONSTANT(METHOD_REPORT_VOLUME);
    vec_free(&out->seen);
    vec_free(&out->reached);
    strings_sort(&out->lines);
    return out->lines;
}

/* Takes each frozen line out of `lines`, once, since two tables may describe one struct. Returns those not found,
 * and gives the cluster version of the last release. */
static Strings take_frozen(Strings *lines, long *released)
{
    AUTO_BUF Buf text = {0};
    assert_succeeds(file_read(FROZEN, SIZE_MAX / 2, &text));
    AUTO_STRINGS Strings frozen = strings_split(buf_text(&text), '\n');
    Strings broken = {0};
    *released = 0;
    VEC_EACH (line, &frozen) {
        if (text_after(line, RELEASED)) {
            *released = MAX(*released, strtol(text_after(line, RELEASED), NULL, 10));
            continue;
        }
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
    long released;
    AUTO_STRINGS Strings broken = take_frozen(&lines, &released);
    VEC_EACH (line, &broken)
        print_error("no longer true: %s\n", line);
    assert_int_equal(broken.count, 0);
    assert_true(lines.count < described);
}

static void all_that_is_new_names_a_new_cluster_version(void **state)
{
    (void)state;
    long released;
    AUTO_STRINGS Strings lines = describe_all();
    AUTO_STRINGS Strings broken = take_frozen(&lines, &released);
    assert_in_range(released, FIRST_CLUSTER_VERSION, CLUSTER_VERSION);
    size_t unversioned = 0;
    VEC_EACH (line, &lines) {
        const char *since = strstr(line, SINCE);
        long version = since ? strtol(since + strlen(SINCE), NULL, 10) : FIRST_CLUSTER_VERSION;
        if (version > released && version <= CLUSTER_VERSION)
            continue;
        print_error("is new, and needs a version from %ld to CLUSTER_VERSION (.since or NEW_VALUES): %s\n",
                    released + 1, line);
        unversioned++;
    }
    assert_int_equal(unversioned, 0);
}

int main(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], "new")) {
        AUTO_STRINGS Strings lines = describe_all();
        long released;
        AUTO_STRINGS Strings broken = take_frozen(&lines, &released);
        VEC_EACH (line, &lines)
            puts(line);
        printf(RELEASED "%d\n", CLUSTER_VERSION);
        return broken.count > 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_number_is_moved_retyped_or_removed),
        cmocka_unit_test(all_that_is_new_names_a_new_cluster_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
