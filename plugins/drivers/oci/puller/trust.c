/* Gathers the certificates for speaking to one registry. */
#include "drivers/oci/puller/trust.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "drivers/oci/files.h"
#include "orch/util/text.h"

enum {
    FILE_MAX_BYTES = 16 << 20,
};

static bool append(int bundle, const char *path)
{
    ORCH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && sendfile(bundle, fd, NULL, FILE_MAX_BYTES) >= 0 && write(bundle, "\n", 1) == 1;
}

/* libcurl takes one file, and a private registry may redirect to a public store. */
static bool add_authority(Trust *trust, OrchCall *call, const char *path)
{
    if (trust->bundle_fd < 0) {
        CURL *curl = orch_allocated(curl_easy_init());
        const char *systems = NULL;
        curl_easy_getinfo(curl, CURLINFO_CAINFO, &systems);
        trust->bundle_fd = memfd_create("authorities", MFD_CLOEXEC);
        append(trust->bundle_fd, trust->ca_file ?: systems ?: ""); /* A host may have none. */
        curl_easy_cleanup(curl);
        free(trust->ca_file);
        trust->ca_file = orch_format("/proc/self/fd/%d", trust->bundle_fd);
    }
    return append(trust->bundle_fd, path) || fail_to(call, "read the authority's certificate", path);
}

bool trust_load(OrchCall *call, const char *ca_file, const char *folder, Trust *trust)
{
    const char *chosen = getenv("SSL_CERT_FILE");
    *trust = (Trust){-1, .ca_file = chosen ? orch_format("%s", chosen) : NULL};
    bool is_read = !*ca_file || add_authority(trust, call, ca_file);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; is_read && listing && (entry = readdir(listing));) {
        const char *ending = strrchr(entry->d_name, '.');
        ORCH_AUTO_FREE char *path = orch_format("%s/%s", folder, entry->d_name);
        if (orch_equal(ending, ".crt"))
            is_read = add_authority(trust, call, path);
        if (orch_equal(ending, ".cert") && !trust->cert_file) {
            trust->cert_file = orch_format("%s", path);
            trust->key_file = orch_format("%.*s.key", (int)(strlen(path) - strlen(ending)), path);
        }
    }
    if (listing)
        closedir(listing);
    return is_read;
}

void trust_free(Trust *trust)
{
    orch_close_pointee(&trust->bundle_fd);
    free(trust->ca_file);
    free(trust->cert_file);
    free(trust->key_file);
}
