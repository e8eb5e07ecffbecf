/* The walks over field tables, on every type that is logged or sent. */
#include "model/cluster/protocol.h"
#include "model/record/record_json.h"
#include "model/record/record_wire.h"
#include "state/command.h"
#include "support/loop.h"

static void *filled(const Type *type);

static void fill(void *record, const Field *field)
{
    void *member = field_in(record, field);
    switch (field->kind) {
    case FIELD_BOOL:
    case FIELD_ENUM:
        *(uint8_t *)member = 1;
        break;
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
        *(int64_t *)member = (INT64_C(1) << 40) + field->wire;
        break;
    case FIELD_FLOAT:
        *(double *)member = 0.5;
        break;
    case FIELD_ID:
        *(Id *)member = id_new();
        break;
    case FIELD_STRING:
        text_set(member, "téxt");
        break;
    case FIELD_BYTES:
        buf_add(member, "a\0b", 3);
        break;
    case FIELD_STRINGS:
        strings_add(member, "");
        break;
    case FIELD_INTS:
        vec_push((Ints *)member, -1);
        break;
    case FIELD_IDS:
        vec_push((Ids *)member, id_new());
        break;
    case FIELD_STRING_MAP:
        string_map_set(member, "key", "value");
        break;
    case FIELD_INT_MAP:
        int_map_add(member, "key", 7);
        break;
    case FIELD_VALUE:
        *(Value **)member = value_float(1.5);
        for (int depth = 1; depth < VALUE_MAX_DEPTH; depth++) {
            Value *outer = value_new(depth % 2 ? VALUE_MAP : VALUE_LIST);
            depth % 2 ? value_set(outer, "key", *(Value **)member) : value_append(outer, *(Value **)member);
            *(Value **)member = outer;
        }
        break;
    case FIELD_RECORD:
        *(void **)member = filled(field->type);
        break;
    default:
        vec_push((Records *)member, filled(field->type));
    }
}

/* A record in which every stored field has a value. A type that holds itself stops there. */
static void *filled(const Type *type)
{
    static const Type *open[16];
    static size_t depth;
    void *record = record_new(type);
    for (size_t at = 0; at < depth; at++)
        if (open[at] == type)
            return record;
    open[depth++] = type;
    TYPE_EACH_FIELD (field, type) {
        for (const Field *earlier = type->fields; earlier < field; earlier++)
            if (field->wire && earlier->wire == field->wire)
                fail_msg("%s has wire number %d twice", type->name, field->wire);
        if (field->wire)
            fill(record, field);
    }
    depth--;
    return record;
}

static void every_stored_field_survives_the_wire_and_a_copy(void **state)
{
    (void)state;
    const Type *const types[] = {&command_type,    &job_row_type,        &register_request_type, &pull_request_type,
                                 &pull_reply_type, &report_request_type, &heartbeat_reply_type};
    for (size_t at = 0; at < COUNT_OF(types); at++) {
        AUTO_RECORD void *record = filled(types[at]);
        AUTO_RECORD void *read = NULL;
        AUTO_RECORD void *copy = record_copy(record);
        AUTO_RECORD void *empty = record_new(types[at]);
        AUTO_BUF Buf bytes = {0};
        record_pack(&bytes, copy);
        assert_null(record_unpack(types[at], bytes.data, bytes.size, WIRE_STORED, &read));
        assert_true(record_equal(record, read));
        assert_false(record_equal(record, empty));
    }
}

static void bytes_that_are_cut_or_changed_give_an_error_or_a_record_but_no_crash(void **state)
{
    (void)state;
    AUTO_RECORD void *record = filled(&register_request_type);
    AUTO_BUF Buf bytes = {0};
    record_pack(&bytes, record);
    for (size_t at = 0; at < bytes.size; at++) {
        AUTO_RECORD void *read = NULL;
        AUTO_ERROR Error *cut = record_unpack(&register_request_type, bytes.data, at, WIRE_MESSAGE, &read);
        assert_true(cut && !read);
        bytes.data[at] ^= 0x21;
        AUTO_ERROR Error *changed = record_unpack(&register_request_type, bytes.data, bytes.size, WIRE_MESSAGE, &read);
        assert_true(!changed != !read);
        bytes.data[at] ^= 0x21;
    }
}

static void a_newer_field_is_skipped_in_a_message_and_refused_in_storage(void **state)
{
    (void)state;
    const char bytes[] = "\x82\x01\x05\x63\x91\xc3"; /* {1: 5, 99: [true]} */
    AUTO_RECORD HeartbeatReply *reply = NULL;
    AUTO_ERROR Error *error = record_unpack(&heartbeat_reply_type, bytes, sizeof bytes - 1, WIRE_STORED, &reply);
    assert_int_equal(error->code, ERROR_UNSUPPORTED);
    assert_non_null(strstr(error->message, "field 99"));
    assert_null(record_unpack(&heartbeat_reply_type, bytes, sizeof bytes - 1, WIRE_MESSAGE, &reply));
    assert_int_equal(reply->interval_ns, 5);
}

static char *refusal_of(const char *json)
{
    AUTO_RECORD Job *job = NULL;
    AUTO_ERROR Error *error = record_parse_json(&job_type, json, strlen(json), NULL, &job);
    assert_non_null(error);
    return TAKE(error->message);
}

static void wrong_json_is_refused_with_the_path_to_the_mistake(void **state)
{
    (void)state;
    AUTO_FREE char *wrong_kind = refusal_of("{\"TaskGroups\": [{}, {\"Count\": \"two\"}]}");
    AUTO_FREE char *unknown = refusal_of("{\"Priorty\": 3}");
    assert_string_equal(wrong_kind, "TaskGroups[1].Count: expected a whole number, not a string");
    assert_string_equal(unknown, "unknown key Priorty; did you mean \"Priority\"?");
}

static void zero_differs_from_not_given_until_defaults_are_filled_in(void **state)
{
    (void)state;
    const char *json = "{\"taskgroups\": [{\"count\": 0}, {\"Count\": null}]}";
    AUTO_RECORD Job *job = NULL;
    assert_null(record_parse_json(&job_type, json, strlen(json), NULL, &job));
    assert_false(record_is_unset(job->groups.items[0], count));
    assert_true(record_is_unset(job->groups.items[1], count));
    job_canonicalize(job);
    assert_int_equal(job->groups.items[0]->count, 0);
    assert_int_equal(job->groups.items[1]->count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stored_field_survives_the_wire_and_a_copy),
        cmocka_unit_test(bytes_that_are_cut_or_changed_give_an_error_or_a_record_but_no_crash),
        cmocka_unit_test(a_newer_field_is_skipped_in_a_message_and_refused_in_storage),
        cmocka_unit_test(wrong_json_is_refused_with_the_path_to_the_mistake),
        cmocka_unit_test(zero_differs_from_not_given_until_defaults_are_filled_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
