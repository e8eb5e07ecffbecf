/* Functions on paths and files. */
#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "lang/hcl/functions.h"

enum {
    FILE_STEPS = 100
};

/* Without empty parts, "." or a ".." that can be resolved. */
static const char *clean_path(Hcl *hcl, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_VEC Strings kept = {0}; /* borrowed from the copy */
    bool absolute = *path == '/';
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        bool up = text_equal(part, "..");
        if (up && kept.count && !text_equal(vec_last(&kept), ".."))
            kept.count--;
        else if (*part && !text_equal(part, ".") && !(up && absolute))
            vec_push(&kept, part);
    }
    AUTO_FREE char *joined = strings_join(&kept, "/");
    return hcl_printf(hcl, "%s%s", absolute ? "/" : kept.count ? "" : ".", joined);
}

static const HclValue *run_basename(Call *call)
{
    const char *path = call_text(call, 0), *end = path + call->arguments[0]->size;
    while (end > path && end[-1] == '/')
        end--;
    const char *slash = memrchr(path, '/', (size_t)(end - path)), *start = slash ? slash + 1 : path;
    return end > start ? hcl_string(call->hcl, start, (size_t)(end - start)) : hcl_text(call->hcl, *path ? "/" : ".");
}

static const HclValue *run_dirname(Call *call)
{
    AUTO_FREE char *parent = path_parent(call_text(call, 0));
    return hcl_text(call->hcl, clean_path(call->hcl, parent));
}

static bool may_use_machine(Call *call)
{
    if (!call->hcl->folder)
        return call_fail(call, "the server's files and environment are out of reach; pass the value as a variable");
    return hcl_spend(call->hcl, FILE_STEPS);
}

static const char *expand_home(Call *call, const char *path)
{
    if (*path != '~')
        return path;
    const char *home = getenv("HOME");
    const struct passwd *user = text_is_empty(home) ? getpwuid(getuid()) : NULL;
    if ((path[1] && path[1] != '/') || (text_is_empty(home) && !user))
        return call_fail(call, "cannot find the home folder for \"%s\"", path);
    return clean_path(call->hcl, hcl_printf(call->hcl, "%s/%s", user ? user->pw_dir : home, path + 1));
}

static const HclValue *outside_text(Call *call, const char *text)
{
    return text ? call_checked_string(call, text, strlen(text)) : NULL;
}

static const HclValue *run_pathexpand(Call *call)
{
    return may_use_machine(call) ? outside_text(call, expand_home(call, call_text(call, 0))) : NULL;
}

static const HclValue *run_abspath(Call *call)
{
    if (!may_use_machine(call))
        return NULL;
    AUTO_FREE char *here = *call_text(call, 0) == '/' ? xstrdup("") : get_current_dir_name();
    if (!here)
        return call_fail(call, "cannot find the current folder: %s", strerror(errno));
    return outside_text(call, clean_path(call->hcl, hcl_printf(call->hcl, "%s/%s", here, call_text(call, 0))));
}

/* The first argument as a path to open. */
static const char *resolve_path(Call *call)
{
    const char *path = may_use_machine(call) ? expand_home(call, call_text(call, 0)) : NULL;
    return path ? clean_path(call->hcl, path) : NULL;
}

static const HclValue *run_file(Call *call)
{
    const char *path = resolve_path(call);
    if (!path)
        return NULL;
    const char *beside = hcl_printf(call->hcl, "%s/%s", call->hcl->folder, path);
    if (*path != '/' && access(path, F_OK) < 0 && access(beside, F_OK) == 0)
        path = beside;
    AUTO_BUF Buf bytes = {0};
    AUTO_ERROR Error *error = file_read(path, HCL_MAX_VALUE_BYTES, &bytes);
    if (error)
        return call_fail(call, "%s", error->message);
    if (call_is(call, "file"))
        return call_checked_string(call, buf_text(&bytes), bytes.size);
    AUTO_BUF Buf text = {0};
    base64_encode(&text, bytes.data, bytes.size);
    return hcl_buf_string(call->hcl, &text);
}

static const HclValue *run_fileexists(Call *call)
{
    const char *path = resolve_path(call);
    struct stat status;
    if (!path)
        return NULL;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? hcl_bool(false) : call_fail(call, "cannot look at %s: %s", path, strerror(errno));
    return S_ISREG(status.st_mode) ? hcl_bool(true) : call_fail(call, "%s is not a plain file", path);
}

typedef struct {
    Call *call;
    const char *root;
    HclValues found;
} Search;

/* `relative` is "" or starts with a slash, and `pattern` is what has yet to match below it. */
static void search_below(Search *search, const char *relative, const char *pattern, int depth)
{
    Hcl *hcl = search->call->hcl;
    AUTO_FREE char *path = xasprintf("%s%s", search->root, relative);
    struct stat status;
    if (depth > HCL_MAX_NESTING || !hcl_spend(hcl, FILE_STEPS) || stat(path, &status) < 0)
        return;
    pattern += strspn(pattern, "/");
    if (!S_ISDIR(status.st_mode)) {
        bool matches = S_ISREG(status.st_mode) && *relative && (!*pattern || text_equal(pattern, "**"));
        const HclValue *name = matches ? outside_text(search->call, clean_path(hcl, relative + 1)) : NULL;
        if (name)
            vec_push(&search->found, name);
        return;
    }
    const char *rest = strchrnul(pattern, '/');
    AUTO_FREE char *part = xmemdup(pattern, (size_t)(rest - pattern));
    bool any_depth = text_equal(part, "**");
    if (any_depth)
        search_below(search, relative, rest, depth + 1);
    AUTO_STRINGS Strings names = {0};
    if (strpbrk(part, "*?[\\"))
        error_free(folder_list(path, &names)); /* a folder that cannot be read has no matches */
    else if (*part)
        strings_add(&names, part);
    VEC_EACH (name, &names) {
        AUTO_FREE char *inner = xasprintf("%s/%s", relative, name);
        if (hcl_spend(hcl, 10) && fnmatch(part, name, 0) == 0)
            search_below(search, inner, any_depth ? pattern : rest, depth + 1);
    }
}

/* Searches for each of the patterns that {a,b} stands for. */
static void search_alternatives(Search *search, const char *pattern, int depth)
{
    const char *close = strchr(pattern, '}'), *open = close ? memrchr(pattern, '{', (size_t)(close - pattern)) : NULL;
    if (!open || depth > HCL_MAX_NESTING) {
        search_below(search, "", pattern, 0);
        return;
    }
    for (const char *at = open + 1; at <= close && hcl_spend(search->call->hcl, 1 + strlen(pattern) / 16);) {
        int size = (int)strcspn(at, ",}");
        AUTO_FREE char *one = xasprintf("%.*s%.*s%s", (int)(open - pattern), pattern, size, at, close + 1);
        search_alternatives(search, one, depth + 1);
        at += size + 1;
    }
}

static const HclValue *run_fileset(Call *call)
{
    Search search = {.call = call, .root = resolve_path(call)};
    if (!search.root)
        return NULL;
    search_alternatives(&search, call_text(call, 1), 0);
    AUTO_VEC HclValues found = search.found;
    return hcl_sequence(call->hcl, HCL_SET, found.items, found.count);
}

const Function file_functions[] = {
    {"abspath", "s", run_abspath},  {"basename", "s", run_basename},     {"dirname", "s", run_dirname},
    {"file", "s", run_file},        {"filebase64", "s", run_file},       {"fileexists", "s", run_fileexists},
    {"fileset", "ss", run_fileset}, {"pathexpand", "s", run_pathexpand}, {0},
};
