/* The tree and the hash table, against a plain array. */
#include <stdlib.h>
#include <string.h>

#include "base/data/hash.h"
#include "base/data/random.h"
#include "base/loop/deferred_free.h"
#include "support/loop.h"

enum {
    KEYS = 6000,
    VIEWS = 4
};

typedef struct {
    int key, references;
} Row;

static int rows_alive;

static void retain(void *row)
{
    ((Row *)row)->references++;
}

static void release(void *row)
{
    if (--((Row *)row)->references == 0) {
        rows_alive--;
        free(row);
    }
}

/* Coarse, so that ties reach the comparison. */
static uint64_t prefix(const void *row)
{
    return (uint64_t)((const Row *)row)->key / 7;
}

static int compare(const void *a, const void *b)
{
    return COMPARE(((const Row *)a)->key, ((const Row *)b)->key);
}

static void assert_holds(const Tree *tree, Row *const *expected)
{
    TreeCursor cursor;
    const Row *row = tree_seek(tree, NULL, &cursor);
    size_t count = 0;
    assert_ptr_equal(tree_first(tree), row);
    for (int key = 0; key < KEYS; key++) {
        assert_ptr_equal(tree_find(tree, &(Row){key, 0}), expected[key]);
        assert_ptr_equal(tree_seek(tree, &(Row){key, 0}, &(TreeCursor){0}), row);
        if (expected[key]) {
            assert_ptr_equal(row, expected[key]);
            row = tree_next(&cursor);
            count++;
        }
    }
    assert_null(row);
    assert_int_equal(tree->count, count);
}

static void a_pinned_view_stays_as_it_was_while_the_tree_grows_and_shrinks(void **state)
{
    (void)state;
    static const TreeOrder order = {prefix, compare, retain, release};
    static Row *now[KEYS], *then[VIEWS][KEYS];
    Tree tree = {.order = &order}, views[VIEWS] = {tree, tree, tree, tree};
    Random random = {1};
    for (int round = 0; round < 48; round++) {
        int view = round % VIEWS, put_percent = round / 12 % 2 ? 0 : 90;
        assert_holds(&views[view], then[view]);
        tree_free(&views[view]);
        views[view] = tree_pin(&tree);
        memcpy(then[view], now, sizeof now);
        for (int step = 0; step < KEYS; step++) {
            int key = (int)random_below(&random, KEYS);
            if (random_below(&random, 100) < put_percent) {
                now[key] = memcpy(malloc(sizeof(Row)), &(Row){key, 1}, sizeof(Row));
                rows_alive++;
                tree_put(&tree, now[key]);
            } else {
                assert_int_equal(tree_remove(&tree, &(Row){key, 0}), now[key] != NULL);
                now[key] = NULL;
            }
        }
        assert_holds(&tree, now);
    }
    for (int view = 0; view < VIEWS; view++)
        tree_free(&views[view]);
    tree_free(&tree);
    assert_int_equal(rows_alive, 0);
}

/* Of every length, from those that fit in a slot to those that do not. */
static char *key_text(int key)
{
    return xasprintf("%*d", key % 40, key);
}

static void a_hash_finds_every_key_after_any_removals(void **state)
{
    (void)state;
    static char values[KEYS];
    static void *expected[KEYS];
    AUTO_HASH Hash hash = {0};
    Random random = {2};
    for (int step = 0; step < 20 * KEYS; step++) {
        int key = (int)random_below(&random, step < KEYS ? 40 : KEYS);
        void *value = random_below(&random, 2) ? &values[key] : NULL;
        AUTO_FREE char *text = key_text(key);
        assert_ptr_equal(value ? hash_put_text(&hash, text, value) : hash_remove_text(&hash, text), expected[key]);
        expected[key] = value;
    }
    size_t count = 0;
    for (int key = 0; key < KEYS; key++) {
        AUTO_FREE char *text = key_text(key);
        assert_ptr_equal(hash_get_text(&hash, text), expected[key]);
        count += expected[key] != NULL;
    }
    assert_int_equal(hash.count, count);
    HASH_EACH (slot, &hash) {
        AUTO_FREE char *text = key_text((int)((char *)slot->value - values));
        assert_string_equal(hash_key(slot).bytes, text);
        assert_int_equal(hash_key(slot).size, strlen(text));
        count--;
    }
    assert_int_equal(count, 0);
}

static uint64_t count_and_give_prefix(const void *item)
{
    ((Row *)item)->references++;
    return prefix(item);
}

/* The items lie before, among and after the rows, and there is no round number of them. */
static void warming_looks_at_each_item_once(void **state)
{
    (void)state;
    enum {
        ROWS = 50000,
        ITEMS = 1003
    };
    static const TreeOrder order = {prefix, compare, retain, release};
    static Row items[ITEMS];
    Tree tree = {.order = &order};
    for (int key = 0; key < ROWS; key++, rows_alive++)
        tree_put(&tree, xmemdup(&(Row){1000 + key, 1}, sizeof(Row)));
    AUTO_VEC VEC(Row *) list = {0};
    for (int at = 0; at < ITEMS; at++) {
        items[at].key = 60 * at;
        vec_push(&list, &items[at]);
    }
    VEC_EACH (item, &list) {
        tree_warm(&tree, &list, item_at, count_and_give_prefix);
        assert_int_equal(item->references, 1);
    }
    tree_free(&tree);
    assert_int_equal(rows_alive, 0);
}

static void a_view_is_shredded_in_slices_while_the_tree_goes_on(void **state)
{
    (void)state;
    enum {
        ROWS = 60000
    };
    static const TreeOrder order = {prefix, compare, retain, release};
    Tree tree = {.order = &order};
    for (int key = 0; key < ROWS; key++, rows_alive++)
        tree_put(&tree, xmemdup(&(Row){key, 1}, sizeof(Row)));
    Tree view = tree_pin(&tree);
    for (int key = KEYS; key < ROWS; key++)
        assert_true(tree_remove(&tree, &(Row){key, 0}));
    tree_free_later(uv_default_loop(), &view);
    assert_null(view.root);
    assert_in_range(rows_alive, ROWS / 2, ROWS - 1);
    /* These are in nodes that the view has yet to let go of. */
    for (int key = 0; key < KEYS; key += 2)
        assert_true(tree_remove(&tree, &(Row){key, 0}));
    loop_drain();
    assert_int_equal(rows_alive, KEYS / 2);
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(tree_find(&tree, &(Row){key, 0}) != NULL, key % 2);
    tree_free_later(NULL, &tree);
    assert_int_equal(rows_alive, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pinned_view_stays_as_it_was_while_the_tree_grows_and_shrinks),
        cmocka_unit_test(warming_looks_at_each_item_once),
        cmocka_unit_test(a_view_is_shredded_in_slices_while_the_tree_goes_on),
        cmocka_unit_test(a_hash_finds_every_key_after_any_removals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
