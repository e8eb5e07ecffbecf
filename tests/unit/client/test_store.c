/* The client's state on disk: what comes back, and what a crash or a newer release does to it. */
#include <sys/stat.h>
#include <unistd.h>

#include "client/store/journal.h"
#include "client/store/store.h"
#include "support/scratch.h"
#include "unit/client/allocation.h"

static Error *collect(void *context, const void *data, size_t size)
{
    buf_add(context, data, size);
    return NULL;
}

/* Opens the journal, requires these entries in it, and appends one more. */
static void reopen(const char *expected, const char *added)
{
    Journal journal;
    AUTO_BUF Buf found = {0}, batch = {0};
    assert_succeeds(journal_open(&journal, IN_SCRATCH("state"), collect, &found));
    assert_string_equal(buf_text(&found), expected);
    journal_frame(&batch, added, strlen(added));
    assert_succeeds(journal_append(&journal, &batch));
    journal_close(&journal);
}

static off_t file_size(void)
{
    struct stat file;
    assert_int_equal(stat(IN_SCRATCH("state"), &file), 0);
    return file.st_size;
}

static void assert_refused(const char *words)
{
    Journal journal;
    AUTO_BUF Buf found = {0};
    off_t size = file_size();
    assert_fails_with(journal_open(&journal, IN_SCRATCH("state"), collect, &found), words);
    journal_close(&journal);
    assert_int_equal(file_size(), size);
}

static void an_entry_cut_short_at_any_byte_is_dropped_and_no_other(void **state)
{
    (void)state;
    reopen("", "one");
    off_t whole = file_size();
    reopen("one", "two");
    for (off_t size = file_size() - 1; size >= whole; size--) {
        assert_int_equal(truncate(IN_SCRATCH("state"), size), 0);
        reopen("one", "two");
    }
    reopen("onetwo", "three");
}

static void damage_and_newer_formats_are_refused_with_nothing_touched(void **state)
{
    (void)state;
    reopen("", "one");
    reopen("one", "two");
    AUTO_BUF Buf bytes = {0};
    assert_succeeds(file_read(IN_SCRATCH("state"), 4096, &bytes));
    *(char *)memmem(bytes.data, bytes.size, "one", 3) ^= 1;
    assert_succeeds(file_replace(IN_SCRATCH("state"), bytes.data, bytes.size, 0600, WRITE_ATOMIC));
    assert_refused("is damaged at byte");
    scratch_write("state", "orch client state, format 2\n...");
    assert_refused("format 2, from a newer orch");
    scratch_write("state", "something else");
    assert_refused("is not the state of an orch client");
}

static Stored slots[3];
static size_t restored;

static Stored *restore(void *context, Alloc *alloc, AllocProgress *progress)
{
    (void)context;
    slots[restored] = (Stored){.alloc = alloc, .progress = progress};
    return &slots[restored++];
}

static void on_settled(void *context, Stored *stored)
{
    (void)context, (void)stored;
}

static void close_store(Workers *workers, Store *store)
{
    store_halt(store);
    assert_true(workers_stop(workers));
    store_close(store);
    for (; restored > 0; restored--) {
        record_unref(slots[restored - 1].alloc);
        record_unref(slots[restored - 1].progress);
    }
    loop_drain();
}

static void the_latest_of_each_allocation_comes_back_and_the_file_stays_small(void **state)
{
    (void)state;
    static const StoreOwner owner = {restore, on_settled};
    Store *store = NULL;
    Workers *workers = workers_new(uv_default_loop(), NULL, NULL);
    assert_succeeds(store_open(uv_default_loop(), workers, IN_SCRATCH("state"), &owner, NULL, &store));
    static const char *const groups[] = {"'Tasks': [{'Name': 'a'}]", "'Tasks': [{'Name': 'b'}]",
                                         "'Tasks': [{'Name': 'c'}]"};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        Alloc *alloc = test_alloc(groups[i]);
        store_put(store, restore(NULL, alloc, alloc_progress_new(alloc, 1)), true);
    }
    slots[0].progress->address = memset(xcalloc(100001, 1), 'x', 100000);
    for (slots[0].progress->sequence = 0; slots[0].progress->sequence < 100;) {
        slots[0].progress->sequence++;
        store_put(store, &slots[0], false);
        RUN_UNTIL(stored_is_saved(&slots[0]));
    }
    store_remove(store, &slots[1]);
    close_store(workers, store);
    assert_in_range(file_size(), 100000, 2 << 20);

    workers = workers_new(uv_default_loop(), NULL, NULL);
    assert_succeeds(store_open(uv_default_loop(), workers, IN_SCRATCH("state"), &owner, NULL, &store));
    assert_int_equal(restored, 2);
    for (size_t i = 0; i < restored; i++)
        assert_string_equal(alloc_group(slots[i].alloc)->tasks.items[0]->name,
                            slots[i].progress->sequence == 100 ? "a" : "c");
    assert_int_equal(slots[0].progress->sequence + slots[1].progress->sequence, 100);
    close_store(workers, store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_entry_cut_short_at_any_byte_is_dropped_and_no_other),
        SCRATCH_TEST(damage_and_newer_formats_are_refused_with_nothing_touched),
        SCRATCH_TEST(the_latest_of_each_allocation_comes_back_and_the_file_stays_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
