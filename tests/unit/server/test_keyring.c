/* A keyring from a newer release is refused, since saving it again would drop what is new in it. */
#include "server/keyring.h"
#include "support/scratch.h"

/* {1: format, 2: [{1: id, 2: secret}]}, and the same with a field 99 in either map. */
#define KEY "\x01\xc4\x10the id of a key.\x02\xc4\x01s"
static const char known[] = "\x82\x01\x01\x02\x91\x82" KEY;
static const struct {
    const char *bytes, *refusal;
} newer[] = {
    {"\x83\x01\x01\x02\x91\x82" KEY "\x63\xc3", "a Keyring has field 99"},
    {"\x82\x01\x01\x02\x91\x83" KEY "\x63\xc3", "a Key has field 99"},
    {"\x83\x01\x02\x02\x91\x82" KEY "\x63\xc3", "it has format 2"},
};

static void newer_keys_are_refused_by_name_from_the_file_and_from_others(void **state)
{
    (void)state;
    AUTO_RECORD Keyring *own = NULL;
    assert_succeeds(keyring_open(IN_SCRATCH("own"), &own));
    for (size_t at = 0; at < COUNT_OF(newer); at++) {
        const char *bytes = newer[at].bytes;
        AUTO_RECORD Keyring *read = NULL;
        scratch_write("newer", bytes);
        assert_fails_with(keyring_open(IN_SCRATCH("newer"), &read), newer[at].refusal);
        assert_fails_with(keyring_merge(IN_SCRATCH("own"), &own, bytes, strlen(bytes)), newer[at].refusal);
    }
    assert_succeeds(keyring_merge(IN_SCRATCH("own"), &own, known, strlen(known)));
    assert_file_holds("own", known);
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(newer_keys_are_refused_by_name_from_the_file_and_from_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
