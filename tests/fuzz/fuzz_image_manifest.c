/* What a registry says of an image is refused with a reason, or gives layers whose digests are safe in a path. The
 * input is documents with "|" between them. In each, "@" and a digit stand for the digest of a later one. */
#include <assert.h>
#include <sys/mman.h>

#include "drivers/oci/puller/login.h"
#include "drivers/oci/puller/manifest.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"
#include "target.h"

enum {
    DOCUMENTS = 10,
};

typedef struct {
    Source source;
    char *texts[DOCUMENTS];
    Digest digests[DOCUMENTS];
} Documents;

static Stream *open_document(Source *source, OrchCall *call, const Descriptor *descriptor, bool is_manifest)
{
    (void)is_manifest;
    const Documents *documents = (Documents *)source;
    assert(is_digest(descriptor->digest));
    for (size_t i = 0; i < DOCUMENTS; i++) {
        if (!orch_equal(documents->digests[i].text, descriptor->digest))
            continue;
        int fd = memfd_create("document", MFD_CLOEXEC);
        assert(pwrite(fd, documents->texts[i], strlen(documents->texts[i]), 0) >= 0);
        return stream_of_file(fd, "the document");
    }
    orch_fail(call, ORCH_NOT_FOUND, "there is no such document");
    return NULL;
}

static void add_document(Documents *documents, size_t number, const char *text)
{
    size_t size;
    FILE *memory = open_memstream(&documents->texts[number], &size);
    for (; *text; text++) {
        if (*text == '@' && text[1] >= '0' && text[1] <= '9')
            fputs(documents->digests[*++text - '0'].text, memory);
        else
            fputc(*text, memory);
    }
    fclose(memory);
    documents->digests[number] = digest_of("sha256:", documents->texts[number], size);
}

static void read_as_name_and_challenge(const char *text)
{
    OrchLocalCall local = orch_local_call(-1);
    Reference reference;
    if (reference_parse(&local.call, text, &reference))
        assert(!strpbrk(reference.name, "?#% ") && !strstr(reference.name, "/.") && !strstr(reference.name, "//"));
    json_auto_t *challenges = json_object();
    challenges_parse(text, challenges);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ORCH_AUTO_FREE char *text = strndup(size ? (const char *)data : "", size);
    ORCH_AUTO_STRINGS OrchStrings parts = orch_split(text, "|");
    Documents documents = {.source = {open_document}};
    for (size_t i = DOCUMENTS; i-- > 0;)
        add_document(&documents, i, i < parts.count ? parts.items[i] : "");
    read_as_name_and_challenge(text);

    OrchLocalCall local = orch_local_call(-1);
    json_auto_t *first = document_parse(&local.call, "it", documents.texts[0], strlen(documents.texts[0]));
    AUTO_IMAGE Image image = {0};
    bool is_read = first && image_resolve(&documents.source, &local.call, "armv7l", first, &image);
    assert(is_read ? is_digest(image.id.text) : *local.message != '\0');
    for (size_t i = 0; is_read && i < image.layer_count; i++)
        assert(is_digest(image.layers[i].blob.digest) && is_digest(image.layers[i].diff_id.text) &&
               image.layers[i].blob.size >= 0);
    for (size_t i = 0; i < DOCUMENTS; i++)
        free(documents.texts[i]);
    return 0;
}
