/* The checksum that stands in for libraft's. */
#include "support/loop.h"

unsigned __real_byteCrc32(const void *data, size_t size, unsigned start);
unsigned __wrap_byteCrc32(const void *data, size_t size, unsigned start);

static void the_quicker_checksum_is_librafts_own(void **state)
{
    (void)state;
    uint8_t bytes[100];
    for (unsigned size = 0; size < sizeof bytes; size++) {
        bytes[size] = (uint8_t)(size * 167 + 13);
        assert_int_equal(__wrap_byteCrc32(bytes, size + 1, size << 25), __real_byteCrc32(bytes, size + 1, size << 25));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_quicker_checksum_is_librafts_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
