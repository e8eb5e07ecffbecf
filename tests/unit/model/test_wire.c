/* The wire form is MessagePack as msgpack-c writes and reads it. */
#include <msgpack.h>

#include "model/record/record_wire.h"
#include "support/loop.h"

typedef struct {
    Record record;
    Ints numbers;
    char *text;
    Buf bytes;
    double real;
    StringMap texts;
    Value *tree;
    uint8_t choice;
} Sample;

static const char *const choice_names[] = {"first", "second", NULL};

/* clang-format off */
static const Type sample_type = TYPE(Sample,
    FIELD(Sample, numbers, INTS, 1, NULL),
    FIELD(Sample, text, STRING, 2, NULL),
    FIELD(Sample, texts, STRING_MAP, 4, NULL),
    FIELD(Sample, tree, VALUE, 5, NULL),
    FIELD(Sample, choice, ENUM, 6, NULL, .names = choice_names),
    FIELD(Sample, bytes, BYTES, 200, NULL),
    FIELD(Sample, real, FLOAT, 300, NULL));
/* clang-format on */

static int append(void *out, const char *data, size_t size)
{
    buf_add(out, data, size);
    return 0;
}

static void pack_sample(msgpack_packer *packer, const Sample *sample)
{
    msgpack_pack_map(packer, 4);
    msgpack_pack_int(packer, 1);
    msgpack_pack_array(packer, sample->numbers.count);
    VEC_EACH (number, &sample->numbers)
        msgpack_pack_int64(packer, number);
    msgpack_pack_int(packer, 2);
    msgpack_pack_str_with_body(packer, sample->text, strlen(sample->text));
    msgpack_pack_int(packer, 200);
    msgpack_pack_bin_with_body(packer, sample->bytes.data, sample->bytes.size);
    msgpack_pack_int(packer, 300);
    msgpack_pack_double(packer, sample->real);
}

static void every_width_of_number_and_length_has_the_same_bytes(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 15, 16, 31, 32, 255, 256, 65535, 65536};
    for (size_t at = 0; at < COUNT_OF(sizes); at++) {
        AUTO_RECORD Sample *sample = record_new(&sample_type);
        for (size_t each = 0; each < sizes[at]; each++) {
            /* Each side of each power of two, and of its negative. */
            uint64_t near = (UINT64_C(1) << (each / 4 % 64)) - each % 2;
            vec_push(&sample->numbers, (int64_t)(each % 4 < 2 ? near : ~near));
            buf_add_char(&sample->bytes, 'x');
        }
        sample->text = xstrdup(sample->bytes.data);
        sample->real = -1.0 / (double)sizes[at];
        AUTO_BUF Buf ours = {0};
        AUTO_BUF Buf theirs = {0};
        record_pack(&ours, sample);
        pack_sample(&(msgpack_packer){&theirs, append}, sample);
        assert_int_equal(ours.size, theirs.size);
        assert_memory_equal(ours.data, theirs.data, ours.size);
        AUTO_RECORD Sample *read = NULL;
        assert_null(record_unpack(&sample_type, theirs.data, theirs.size, WIRE_STORED, &read));
        assert_true(record_equal(sample, read));
    }
}

static void a_newer_field_of_any_kind_is_skipped(void **state)
{
    (void)state;
    static const char body[300];
    static const size_t extension_sizes[] = {1, 2, 3, 4, 8, 16, sizeof body};
    AUTO_BUF Buf bytes = {0};
    msgpack_packer packer = {&bytes, append};
    msgpack_pack_map(&packer, 2);
    msgpack_pack_int(&packer, 99);
    msgpack_pack_array(&packer, 3 + COUNT_OF(extension_sizes));
    msgpack_pack_float(&packer, 1.5F);
    msgpack_pack_uint64(&packer, UINT64_MAX);
    msgpack_pack_map(&packer, 1);
    msgpack_pack_nil(&packer);
    msgpack_pack_false(&packer);
    for (size_t at = 0; at < COUNT_OF(extension_sizes); at++)
        msgpack_pack_ext_with_body(&packer, body, extension_sizes[at], 7);
    msgpack_pack_int(&packer, 2);
    msgpack_pack_str_with_body(&packer, "end", 3);
    AUTO_RECORD Sample *read = NULL;
    assert_null(record_unpack(&sample_type, bytes.data, bytes.size, WIRE_MESSAGE, &read));
    assert_string_equal(read->text, "end");
}

static void a_newer_value_of_an_enum_is_not_taken_for_damage(void **state)
{
    (void)state;
    AUTO_RECORD Sample *read = NULL;
    AUTO_ERROR Error *newer = record_unpack(&sample_type, "\x81\x06\x02", 3, WIRE_STORED, &read);
    AUTO_ERROR Error *negative = record_unpack(&sample_type, "\x81\x06\xff", 3, WIRE_STORED, &read);
    assert_true(newer && newer->code == ERROR_UNSUPPORTED && strstr(newer->message, "a newer release wrote it"));
    assert_true(negative && negative->code == ERROR_INVALID);
    assert_null(record_unpack(&sample_type, "\x81\x06\x01", 3, WIRE_STORED, &read));
    assert_int_equal(read->choice, 1);
}

static void a_field_given_twice_and_a_number_too_large_are_refused(void **state)
{
    (void)state;
    static const char twice[] = "\x82\x02\xa1x\x02\xa1y", large[] = "\x81\x01\x91\xcf\x80\0\0\0\0\0\0\0";
    AUTO_RECORD Sample *read = NULL;
    AUTO_ERROR Error *first = record_unpack(&sample_type, twice, sizeof twice - 1, WIRE_MESSAGE, &read);
    AUTO_ERROR Error *second = record_unpack(&sample_type, large, sizeof large - 1, WIRE_MESSAGE, &read);
    assert_true(first && second && !read);
}

/* In any other order, a large map would take quadratic time. */
static void the_keys_of_a_map_must_ascend(void **state)
{
    (void)state;
    char texts[] = "\x81\x04\x82\xa1"
                   "a\xa0\xa1?\xa0",
         tree[] = "\x81\x05\x95\xd6\x02\0\0\0\x02\xa1"
                  "a\xc0\xa1?\xc0";
    for (int key = '`'; key <= 'b'; key++) {
        texts[sizeof texts - 3] = tree[sizeof tree - 3] = (char)key;
        AUTO_RECORD Sample *one = NULL, *other = NULL;
        error_free(record_unpack(&sample_type, texts, sizeof texts - 1, WIRE_MESSAGE, &one));
        error_free(record_unpack(&sample_type, tree, sizeof tree - 1, WIRE_MESSAGE, &other));
        assert_int_equal(one != NULL, key == 'b');
        assert_int_equal(other != NULL, key == 'b');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_width_of_number_and_length_has_the_same_bytes),
        cmocka_unit_test(a_newer_field_of_any_kind_is_skipped),
        cmocka_unit_test(a_newer_value_of_an_enum_is_not_taken_for_damage),
        cmocka_unit_test(a_field_given_twice_and_a_number_too_large_are_refused),
        cmocka_unit_test(the_keys_of_a_map_must_ascend),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
