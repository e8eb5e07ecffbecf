/* Reads the description of the process that a shim runs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/shim/spec.h"

typedef struct Key {
    const char *name;
    size_t offset;
    bool repeats;
} Key;

static const Key keys[] = {
    {"program=", offsetof(Spec, program), false},
    {"work_dir=", offsetof(Spec, work_dir), false},
    {"stdout_path=", offsetof(Spec, stdout_path), false},
    {"stderr_path=", offsetof(Spec, stderr_path), false},
    {"log_files=", offsetof(Spec, log_files), false},
    {"log_file_bytes=", offsetof(Spec, log_file_bytes), false},
    {"uid=", offsetof(Spec, uid), false},
    {"gid=", offsetof(Spec, gid), false},
    {"network_namespace=", offsetof(Spec, network_namespace), false},
    {"oom_score_adj=", offsetof(Spec, oom_score_adj), false},
    {"open_files=", offsetof(Spec, open_files), false},
    {"terminal=", offsetof(Spec, terminal), false},
    {"launcher=", offsetof(Spec, launcher), false},
    {"arg=", offsetof(Spec, arg), true},
    {"env=", offsetof(Spec, env), true},
    {"group=", offsetof(Spec, group), true},
    {"cgroup=", offsetof(Spec, cgroup), true},
};

enum {
    KEY_COUNT = sizeof keys / sizeof *keys,
};

/* Fills one member from the entries in [text, end), taking a list's slots from *slots. Returns how many it used. */
static size_t collect(Spec *spec, const Key *key, char *text, const char *end, char ***slots)
{
    void *member = (char *)spec + key->offset;
    size_t length = strlen(key->name), found = 0;
    if (key->repeats)
        *(char ***)member = *slots;
    for (char *entry = text; entry < end; entry += strlen(entry) + 1) {
        if (strncmp(entry, key->name, length) != 0)
            continue;
        *(key->repeats ? (*slots)++ : (char **)member) = entry + length;
        found++;
    }
    if (key->repeats)
        *(*slots)++ = NULL;
    return found;
}

bool spec_read(int fd, Spec *spec)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return false;
    /* No entry is shorter than four bytes, which bounds the slots. Pages that are never touched cost nothing. */
    size_t size = (size_t)file.st_size;
    size_t slot_bytes = (size / 4 + KEY_COUNT) * sizeof(char *);
    *spec = (Spec){.mapping_size = slot_bytes + size + 1};
    spec->mapping = mmap(NULL, spec->mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (spec->mapping == MAP_FAILED)
        return false;
    char **slots = spec->mapping;
    char *text = (char *)spec->mapping + slot_bytes;
    if (pread(fd, text, size, 0) != (ssize_t)size)
        return false;

    size_t unread = 0;
    for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1)
        unread++;
    for (size_t i = 0; i < KEY_COUNT; i++)
        unread -= collect(spec, &keys[i], text, text + size, &slots);
    errno = EINVAL;
    return unread == 0 && spec->program && spec->arg[0];
}

void spec_free(Spec *spec)
{
    munmap(spec->mapping, spec->mapping_size);
    *spec = (Spec){0};
}

long long spec_number(const char *value)
{
    return value ? strtoll(value, NULL, 10) : 0;
}
