/* The certificates for speaking to one registry. */
#pragma once

#include "drivers/oci/puller/http.h"

typedef struct {
    int bundle_fd;
    char *ca_file, *cert_file, *key_file; /* each may be NULL */
} Trust;

/* Adds to the system's authorities those of `ca_file`, which may be "", and of the *.crt in `folder`. A NAME.cert and
 * NAME.key there are the node's own. That is how Docker reads /etc/docker/certs.d/HOST. */
bool trust_load(OrchCall *call, const char *ca_file, const char *folder, Trust *trust);
void trust_free(Trust *trust);
#define AUTO_TRUST __attribute__((cleanup(trust_free)))
