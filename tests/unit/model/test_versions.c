/* What a record needs of a cluster's version, and what is left out for an older one. */
#include "model/record/cluster_version.h"
#include "model/record/record_wire.h"
#include "support/loop.h"

typedef struct {
    Record record;
    int64_t old, asked, by_default;
    uint8_t colour;
} Part;

typedef struct {
    Record record;
    VEC(Part *) parts;
    Part *note;
} Whole;

static const char *const colours[] = {"red", "green", "blue", "grey", NULL};

/* clang-format off */
static const Type part_type = TYPE(Part,
    FIELD(Part, old, INT, 1, NULL),
    FIELD(Part, asked, INT, 2, "Asked", .file = "asked", .since = 3),
    FIELD(Part, by_default, INT, 3, NULL, .since = 4, .default_number = 7),
    FIELD(Part, colour, ENUM, 4, NULL, .names = colours, NEW_VALUES({2, 2}, {3, 5})));

static const Type whole_type = TYPE(Whole,
    FIELD(Whole, parts, LIST, 1, NULL, .type = &part_type),
    FIELD(Whole, note, RECORD, 2, NULL, .flags = FIELD_ADVISORY, .type = &part_type));
/* clang-format on */

static void only_what_was_asked_for_needs_a_version(void **state)
{
    (void)state;
    const struct {
        Part part;
        int64_t version, as_a_note;
    } cases[] = {
        {{.old = 1, .colour = 1}, 1, 1}, {{.by_default = 7}, 1, 1},
        {{.by_default = 8}, 4, 1},       {{.asked = 1}, 3, 1},
        {{.colour = 2}, 2, 2},           {{.asked = 1, .colour = 3}, 5, 5},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        Part part = cases[at].part, *item = &part;
        part.record.type = &part_type;
        assert_int_equal(record_version_need(&(Whole){RECORD_OF(whole_type), .parts = {&item, 1, 1}}).version,
                         cases[at].version);
        assert_int_equal(record_version_need(&(Whole){RECORD_OF(whole_type), .note = item}).version,
                         cases[at].as_a_note);
    }
}

static void one_item_of_a_list_needs_nothing_for_the_others(void **state)
{
    (void)state;
    Part plain = {RECORD_OF(part_type), .old = 1}, newer = {RECORD_OF(part_type), .asked = 1},
         *items[] = {&plain, &newer};
    Whole whole = {RECORD_OF(whole_type), .parts = {items, 2, 2}};
    assert_null(record_version_need_with(&whole, &whole.parts, &plain).field);
    assert_string_equal(version_need_name(record_version_need_with(&whole, &whole.parts, &newer)), "asked");
}

static void newer_fields_are_left_out_for_an_older_version(void **state)
{
    (void)state;
    AUTO_BUF Buf bytes = {0};
    AUTO_RECORD Whole *read = NULL;
    record_pack_for(&bytes,
                    &(Whole){RECORD_OF(whole_type), .note = &(Part){RECORD_OF(part_type), 1, 2, .by_default = 7}}, 3);
    assert_succeeds(record_unpack(&whole_type, bytes.data, bytes.size, WIRE_STORED, &read));
    assert_true(read->note->old == 1 && read->note->asked == 2 && read->note->by_default == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_was_asked_for_needs_a_version),
        cmocka_unit_test(one_item_of_a_list_needs_nothing_for_the_others),
        cmocka_unit_test(newer_fields_are_left_out_for_an_older_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
