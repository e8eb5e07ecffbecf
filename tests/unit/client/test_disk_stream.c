/* A disk as a stream of bytes. */
#include <unistd.h>

#include "client/files/disk_stream.h"
#include "support/scratch.h"
#include "unit/client/allocation.h"

static Buf read_disk(void)
{
    AUTO_RECORD Alloc *alloc = test_alloc("'Tasks': [{'Name': 'main'}, {'Name': 'added'}]");
    DiskReader *reader = disk_reader_new(IN_SCRATCH("old"), alloc_group(alloc));
    Buf stream = {0};
    for (bool ended = false; !ended;) {
        AUTO_BUF Buf piece = {0};
        assert_succeeds(disk_reader_read(reader, &piece, &ended));
        buf_add(&stream, piece.data, piece.size);
    }
    disk_reader_free(reader);
    return stream;
}

/* A byte at a time. */
static Error *write_disk(const Buf *stream)
{
    assert_succeeds(path_remove(IN_SCRATCH("new")));
    assert_succeeds(folder_make(IN_SCRATCH("new"), 0700));
    DiskWriter *writer = disk_writer_new(IN_SCRATCH("new"));
    AUTO_BUF Buf in = {0};
    Error *error = NULL;
    for (size_t at = 0; at < stream->size && !error; at++) {
        bool ended = false;
        buf_add_char(&in, stream->data[at]);
        error = disk_writer_write(writer, &in, &ended);
        assert_true(error || ended == (at == stream->size - 1));
    }
    disk_writer_free(writer);
    return error;
}

static void only_the_lasting_folders_go_and_no_link_is_followed(void **state)
{
    (void)state;
    scratch_write("old/alloc/data/a/b", "kept");
    scratch_write("old/alloc/logs/main.stdout.0", "left");
    scratch_write("old/main/secrets/key", "left");
    assert_int_equal(symlink("secrets", IN_SCRATCH("old/main/local")), 0);
    assert_int_equal(symlink("../../main/secrets", IN_SCRATCH("old/alloc/data/link")), 0);
    AUTO_BUF Buf stream = read_disk();
    assert_null(memmem(stream.data, stream.size, "left", 4));
    assert_succeeds(write_disk(&stream));
    assert_file_holds("new/alloc/data/a/b", "kept");
}

static void a_name_that_leads_elsewhere_is_refused(void **state)
{
    (void)state;
    /* Each name comes after its length. */
    static const char *const changes[][2] = {{"\xa4"
                                              "abcd",
                                              "\xa4../x"},
                                             {"\xa2zz", "\xa2.."},
                                             {"\xa2zz", "\xa2"
                                                        "aa"}};
    scratch_write("old/alloc/data/zz/abcd", "text");
    assert_int_equal(symlink(scratch, IN_SCRATCH("old/alloc/data/aa")), 0);
    for (size_t at = 0; at < COUNT_OF(changes); at++) {
        AUTO_BUF Buf stream = read_disk();
        size_t size = strlen(changes[at][0]);
        memcpy(memmem(stream.data, stream.size, changes[at][0], size), changes[at][1], size);
        AUTO_ERROR Error *error = write_disk(&stream);
        assert_non_null(error);
        assert_non_null(strstr(error->message, changes[at][1] + 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_the_lasting_folders_go_and_no_link_is_followed),
        SCRATCH_TEST(a_name_that_leads_elsewhere_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
