/* The log's folder: which format it has, which server it belongs to, and whether it was ever set up in full. */
#include <inttypes.h>
#include <unistd.h>

#include "base/data/random.h"
#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/file.h"
#include "server/raft/internal.h"

#define IDENTITY "identity"
/* Present until the server has founded or joined a cluster. Nothing has been acknowledged yet, so a crash then may
 * start over. */
#define UNFINISHED "unfinished"
#define JOINING "joining"

static Error *number_after(const Strings *lines, size_t line, const char *label, int64_t *number)
{
    const char *digits = line < lines->count ? text_after(lines->items[line], label) : NULL;
    return digits ? int_parse(digits, number) : error_new(ERROR_INVALID, "a line \"%sNUMBER\" is missing", label);
}

static Error *read_identity(const char *path, uint64_t *id, uint64_t *cluster_id)
{
    AUTO_BUF Buf text = {0};
    TRY(file_read(path, 4096, &text));
    AUTO_STRINGS Strings lines = strings_split(buf_text(&text), '\n');
    int64_t format = 0, server = 0, cluster = 0;
    TRY_WRAP(number_after(&lines, 0, "format ", &format), "%s is damaged", path);
    if (format != CONSENSUS_FORMAT)
        return error_new(ERROR_UNSUPPORTED,
                         "%s says that the log has format %" PRId64 ", and this orch knows only format %d: run the "
                         "version that wrote it, or a newer one",
                         path, format, CONSENSUS_FORMAT);
    TRY_WRAP(number_after(&lines, 1, "server ", &server), "%s is damaged", path);
    TRY_WRAP(number_after(&lines, 2, "cluster ", &cluster), "%s is damaged", path);
    if (server <= 0 || cluster <= 0)
        return error_new(ERROR_INVALID, "%s is damaged: an id is not positive", path);
    *cluster_id = (uint64_t)cluster;
    *id = (uint64_t)server;
    return NULL;
}

uint64_t log_new_id(void)
{
    uint64_t id;
    random_bytes(&id, sizeof id);
    return id >> 1 | 1;
}

Error *log_folder_open(const char *folder, uint64_t *id, uint64_t *cluster)
{
    AUTO_STRINGS Strings names = {0};
    TRY(folder_make(folder, 0700));
    TRY(folder_list(folder, &names));
    AUTO_FREE char *identity = xasprintf("%s/" IDENTITY, folder);
    AUTO_FREE char *unfinished = xasprintf("%s/" UNFINISHED, folder);

    *cluster = 0;
    if (strings_contain(&names, IDENTITY)) {
        TRY(read_identity(identity, id, cluster));
        return path_remove(unfinished);
    }
    VEC_EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (strstr(name, UNFINISHED) || text_equal(name, "lost+found"))
            continue;
        if (!strings_contain(&names, UNFINISHED))
            return error_new(ERROR_CONFLICT, "%s is missing, yet the folder holds \"%s\": it is damaged, or not orch's",
                             identity, name);
        TRY(path_remove(path));
    }
    *id = log_new_id();
    return file_replace(unfinished, "", 0, 0600, WRITE_DURABLE);
}

Error *log_folder_seal(const char *folder, uint64_t id, uint64_t cluster)
{
    AUTO_FREE char *identity = xasprintf("%s/" IDENTITY, folder);
    AUTO_FREE char *unfinished = xasprintf("%s/" UNFINISHED, folder);
    AUTO_FREE char *text =
        xasprintf("format %d\nserver %" PRIu64 "\ncluster %" PRIu64 "\n", CONSENSUS_FORMAT, id, cluster);
    TRY(file_replace(identity, text, strlen(text), 0600, WRITE_DURABLE));
    return path_remove(unfinished);
}

bool log_folder_is_joining(const char *folder)
{
    AUTO_FREE char *path = xasprintf("%s/" JOINING, folder);
    return access(path, F_OK) == 0;
}

Error *log_folder_set_joining(const char *folder, bool joining)
{
    AUTO_FREE char *path = xasprintf("%s/" JOINING, folder);
    return joining ? file_replace(path, "", 0, 0600, WRITE_DURABLE) : path_remove(path);
}
