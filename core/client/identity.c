/* Who a node is. */
#include "client/identity.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"

enum {
    LARGEST_FILE_BYTES = 256,
};

/* The machine's id is meant to stay private, so it only seeds the node's. */
static Id id_of_host(void)
{
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read("/etc/machine-id", LARGEST_FILE_BYTES, &text);
    return error || text.size < sizeof(Id) ? id_new() : id_from(&(Random){hash_bytes(text.data, text.size)});
}

static Error *load(const char *state_dir, const char *name, Id (*make)(void), Id *id)
{
    AUTO_FREE char *path = xasprintf("%s/%s", state_dir, name);
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(path, LARGEST_FILE_BYTES, &text);
    if (error && error->code == ERROR_NOT_FOUND) {
        *id = make();
        return file_replace(path, ID_TEXT(*id), strlen(ID_TEXT(*id)), 0600, WRITE_DURABLE);
    }
    if (error)
        return TAKE(error);
    AUTO_FREE char *trimmed = text_trimmed(buf_text(&text));
    if (!id_parse(trimmed, id) || !id_is_set(*id))
        return error_new(ERROR_INVALID, "%s does not hold a UUID; restore it, or remove %s to join as a new node", path,
                         state_dir);
    return NULL;
}

Error *identity_load(const char *state_dir, bool from_host, NodeIdentity *identity)
{
    TRY(load(state_dir, "secret-id", id_new, &identity->secret));
    return load(state_dir, "client-id", from_host ? id_of_host : id_new, &identity->id);
}
