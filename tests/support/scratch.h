/* A folder for one cmocka test. */
#pragma once

#include <stdio.h>

#include "base/os/file.h"
#include "support/loop.h"

static char scratch[256];

typedef struct {
    char text[1024];
} ScratchPath;

static inline ScratchPath scratch_path(const char *name)
{
    ScratchPath path;
    snprintf(path.text, sizeof path.text, "%s/%s", scratch, name);
    return path;
}
/* The text lasts to the end of the enclosing statement. */
#define IN_SCRATCH(name) (scratch_path(name).text)

static inline int scratch_make(void **state)
{
    (void)state;
    snprintf(scratch, sizeof scratch, "%s/orch-unit-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    return mkdtemp(scratch) ? 0 : -1;
}

static inline int scratch_remove(void **state)
{
    (void)state;
    assert_succeeds(path_remove(scratch));
    return 0;
}
#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_make, scratch_remove)

/* Makes its folders too. */
static inline void scratch_write(const char *name, const char *text)
{
    AUTO_FREE char *folder = path_parent(IN_SCRATCH(name));
    assert_succeeds(folder_make(folder, 0755));
    assert_succeeds(file_replace(IN_SCRATCH(name), text, strlen(text), 0644, WRITE_ATOMIC));
}

static inline void assert_file_holds(const char *name, const char *text)
{
    AUTO_BUF Buf found = {0};
    assert_succeeds(file_read(IN_SCRATCH(name), SIZE_MAX / 2, &found));
    assert_string_equal(buf_text(&found), text);
}
