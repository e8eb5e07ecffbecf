/* The field table of a request to orch-fetch. */
#include "model/cluster/fetch.h"

/* clang-format off */
const Type fetch_request_type = TYPE(FetchRequest,
    FIELD(FetchRequest, source, STRING, 0, "Source"),
    FIELD(FetchRequest, root, STRING, 0, "Root"),
    FIELD(FetchRequest, task, STRING, 0, "Task"),
    FIELD(FetchRequest, destination, STRING, 0, "Destination"),
    FIELD(FetchRequest, mode, STRING, 0, "Mode"),
    FIELD(FetchRequest, options, STRING_MAP, 0, "Options"),
    FIELD(FetchRequest, headers, STRING_MAP, 0, "Headers"),
    FIELD(FetchRequest, insecure, BOOL, 0, "Insecure"),
    FIELD(FetchRequest, owner, STRING, 0, "Owner"),
    FIELD(FetchRequest, http_timeout_ns, DURATION, 0, "HTTPTimeout"),
    FIELD(FetchRequest, git_timeout_ns, DURATION, 0, "GitTimeout"),
    FIELD(FetchRequest, max_download_bytes, INT, 0, "MaxDownloadBytes"),
    FIELD(FetchRequest, max_unpacked_bytes, INT, 0, "MaxUnpackedBytes"),
    FIELD(FetchRequest, max_unpacked_files, INT, 0, "MaxUnpackedFiles"));
/* clang-format on */
