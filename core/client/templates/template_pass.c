/* One pass over a task's templates. The task can write its folder, so every path goes through base/os/beneath.h. */
#include "client/templates/template_pass.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/beneath.h"
#include "base/os/clock.h"
#include "base/os/file.h"

/* A path, and the folder that it may not leave: the task's own, or the one that the group's tasks share. */
typedef struct {
    char *root, *path;
} BoundedPath;

static void bounded_path_free(BoundedPath *place)
{
    free(place->root);
    free(place->path);
}
#define AUTO_BOUNDED_PATH CLEANUP(bounded_path_free)

static const char *below(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && *rest == '/' ? rest + strspn(rest, "/") : NULL;
}

/* Takes a path from the task's folder, or one that starts as NOMAD_ALLOC_DIR or NOMAD_TASK_DIR does. */
static BoundedPath place_of(const TemplatePass *pass, const char *path)
{
    AUTO_FREE char *shared_dir = xasprintf("%s/alloc", pass->alloc_dir);
    const char *shared = below(path, shared_dir) ?: below(path, "../alloc") ?: below(path, "/alloc");
    if (shared)
        return (BoundedPath){TAKE(shared_dir), xstrdup(shared)};
    return (BoundedPath){xstrdup(pass->task_dir), xstrdup(below(path, pass->task_dir) ?: path)};
}

static BoundedPath place_in_block(const TemplatePass *pass, const char *given)
{
    AUTO_FREE char *path = environment_expand(&pass->host_environment, text_or_empty(given));
    return place_of(pass, path);
}

static Error *read_place(const BoundedPath *place, Buf *content)
{
    AUTO_CLOSE int fd = -1;
    TRY(beneath_open(place->root, place->path, O_RDONLY, &fd, NULL));
    return fd_read_all(fd, place->path, TEMPLATE_MAX_BYTES, content);
}

/* By default the file belongs to the owner of its folder, so that a task can read its own secrets at mode 600. */
static Error *fill_file(int fd, int folder, const Template *block, const char *path, const Buf *content)
{
    TRY(fd_write_all(fd, path, content->data, content->size));
    struct stat parent;
    bool inherits = block->uid < 0 && geteuid() == 0 && fstat(folder, &parent) == 0 && parent.st_uid != 0;
    int64_t uid = inherits ? parent.st_uid : block->uid;
    if ((uid >= 0 || block->gid >= 0) && fchown(fd, (uid_t)uid, (gid_t)block->gid) != 0)
        return error_system(errno, "cannot set the owner of \"%s\"", path);
    if (fchmod(fd, (mode_t)strtol(text_or(block->perms, "644"), NULL, 8) & 0777) != 0)
        return error_system(errno, "cannot set the mode of \"%s\"", path);
    return NULL;
}

/* Renaming over a file makes ext4 write it out, which takes milliseconds; exchanging the two does not. */
static bool exchange(int folder, const char *draft, const char *name)
{
    struct stat old;
    return fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode) &&
           renameat2(folder, draft, folder, name, RENAME_EXCHANGE) == 0;
}

/* It is not synced: after a loss of power the task starts anew, under a new agent, which checks the file. */
static Error *replace_file(const BoundedPath *place, const Template *block, const Buf *content)
{
    AUTO_CLOSE int folder = -1;
    const char *name = NULL;
    TRY(beneath_make_parent(place->root, place->path, &folder, &name));
    AUTO_FREE char *draft = xasprintf(".orch-%s", ID_TEXT(id_new()));
    AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(errno, "cannot write \"%s\"", place->path);
    Error *error = fill_file(fd, folder, block, place->path, content);
    if (!error && !exchange(folder, draft, name) && renameat(folder, draft, folder, name) != 0)
        error = error_system(errno, "cannot replace \"%s\"", place->path);
    unlinkat(folder, draft, 0);
    return error;
}

/* The context of a TemplateWorld. */
typedef struct {
    TemplatePass *pass;
    int64_t source, inputs; /* digests: of the template, and of that and all that it has read */
    bool lacks_secret;
    IdText room;
} Reader;

static void start_over(void *context)
{
    Reader *reader = context;
    reader->inputs = reader->source;
}

static const char *read_env(void *context, const char *name)
{
    Reader *reader = context;
    const char *value = environment_get(&reader->pass->environment, name, &reader->room);
    reader->lacks_secret |=
        reader->pass->lacks_secrets && (value ? strstr(value, "${secret.") : text_after(name, "secret."));
    reader->inputs = digest_add_text(reader->inputs, value);
    return value;
}

static Error *read_file(void *context, const char *path, Buf *content)
{
    Reader *reader = context;
    AUTO_BOUNDED_PATH BoundedPath place = place_of(reader->pass, path);
    reader->pass->reads_files = true;
    TRY(read_place(&place, content));
    reader->inputs = digest_add(reader->inputs, content->data, content->size);
    return NULL;
}

char *query_key(QueryKind kind, const char *subject)
{
    return xasprintf("%d %s", kind, subject);
}

static const Answer *find_answer(void *context, QueryKind kind, const char *subject)
{
    static const Answer too_many = {.reason = "the task's templates read too many things"};
    Reader *reader = context;
    TemplatePass *pass = reader->pass;
    AUTO_FREE char *key = query_key(kind, subject);
    TemplateQuery *asked = hash_get_text(&pass->asked, key);
    if (!(asked && asked->used) && pass->used_count >= MOST_QUERIES_PER_TASK)
        return &too_many;
    if (!asked) {
        asked = xmemdup(&(TemplateQuery){kind, .subject = xstrdup(subject)}, sizeof *asked);
        hash_put_text(&pass->asked, key, asked);
    }
    pass->used_count += !asked->used;
    asked->used = true;
    if (asked->answer)
        reader->inputs = digest_add(reader->inputs, &asked->answer->digest, sizeof asked->answer->digest);
    return asked->answer;
}

static Error *load_source(const TemplatePass *pass, TemplateState *state)
{
    if (state->has_source || text_is_empty(state->block->source))
        return NULL;
    AUTO_BOUNDED_PATH BoundedPath place = place_in_block(pass, state->block->source);
    buf_free(&state->source);
    TRY_WRAP(read_place(&place, &state->source), "its source");
    state->has_source = true;
    return NULL;
}

static void set_env(TemplateState *state, StringMap *env)
{
    StringMap old = state->env;
    state->env = *env;
    *env = old;
    state->has_env = true;
}

static Error *update_file(TemplatePass *pass, TemplateState *state, const BoundedPath *destination)
{
    const Template *block = state->block;
    TRY(load_source(pass, state));
    const char *text = state->has_source ? buf_text(&state->source) : text_or_empty(block->data);
    size_t size = state->has_source ? state->source.size : strlen(text);
    Reader reader = {pass, .source = digest_add(0, text, size)};
    start_over(&reader);
    TemplateWorld world = {&reader,
                           read_env,
                           read_file,
                           find_answer,
                           random_bytes,
                           .now_ns = clock_unix_ns(),
                           .cache = pass->cache,
                           .start_over = start_over};
    AUTO_RENDERING Rendering rendering = {0};
    AUTO_ERROR Error *error = template_render(block, text, size, &world, &rendering);
    if (reader.lacks_secret) {
        state->unanswered = true;
        return NULL;
    }
    TRY(TAKE(error));
    state->unanswered = rendering.unanswered;
    VEC_EACH (what, &rendering.missing)
        strings_add(&state->missing, what);
    /* Going by the inputs keeps a template that uses the time or chance from changing by itself. */
    if (state->unanswered || state->missing.count || (state->written && reader.inputs == state->inputs))
        return NULL;

    int64_t digest = digest_add(0, rendering.text.data, rendering.text.size);
    if (digest != state->written) {
        AUTO_STRING_MAP StringMap env = {0};
        if (block->env)
            TRY(template_parse_env(rendering.text.data, rendering.text.size, &env));
        if (state->hold && state->written) {
            state->held = digest;
            return NULL;
        }
        TRY(replace_file(destination, block, &rendering.text));
        set_env(state, &env);
    }
    state->written = digest;
    state->inputs = reader.inputs;
    return NULL;
}

/* The values are secrets, so a new agent has them from the file and not from its store. */
static Error *recover_env(TemplateState *state, const BoundedPath *destination)
{
    AUTO_BUF Buf content = {0};
    AUTO_STRING_MAP StringMap env = {0};
    TRY(read_place(destination, &content));
    TRY(template_parse_env(content.data, content.size, &env));
    set_env(state, &env);
    return NULL;
}

static bool is_in_place(const TemplatePass *pass, const BoundedPath *place, const TemplateState *state)
{
    AUTO_CLOSE int fd = -1;
    AUTO_BUF Buf content = {0};
    AUTO_ERROR Error *error =
        pass->checks_content ? read_place(place, &content) : beneath_open(place->root, place->path, O_PATH, &fd, NULL);
    return !error && (!pass->checks_content || digest_add(0, content.data, content.size) == state->written);
}

static void forget_findings(TemplateState *state)
{
    error_free(TAKE(state->error));
    strings_free(&state->missing);
    state->unanswered = false;
    state->held = 0;
}

void template_pass_run(TemplatePass *pass)
{
    VEC_EACH_POINTER (state, pass->states) {
        AUTO_BOUNDED_PATH BoundedPath destination = place_in_block(pass, state->block->destination);
        forget_findings(state);
        AUTO_ERROR Error *lost_env =
            state->block->env && state->written && !state->has_env ? recover_env(state, &destination) : NULL;
        if (pass->restores_files && state->written && (lost_env || !is_in_place(pass, &destination, state)))
            state->written = 0;
        if (!state->block->once || !state->written)
            state->error = update_file(pass, state, &destination);
    }
}

void template_pass_clear(TemplatePass *pass)
{
    HASH_EACH (slot, &pass->asked) {
        TemplateQuery *asked = slot->value;
        record_unref(asked->answer);
        free(asked->subject);
        free(asked);
    }
    hash_free(&pass->asked);
    record_unref(pass->environment.node);
    environment_free(&pass->environment);
    environment_free(&pass->host_environment);
    free(pass->alloc_dir);
    free(pass->task_dir);
    *pass = (TemplatePass){0};
}

void template_state_clear(TemplateState *state)
{
    forget_findings(state);
    buf_free(&state->source);
    string_map_free(&state->env);
}
