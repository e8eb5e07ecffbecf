# Linked statically, so that workarounds.c and engine.c can stand between its parts.
find_path(NNG_INCLUDE_DIR nng/nng.h REQUIRED)
find_library(NNG_LIBRARY libnng.a REQUIRED)

orch_core_library(orch_tls ${NNG_LIBRARY})
target_include_directories(orch_rpc SYSTEM PRIVATE ${NNG_INCLUDE_DIR})

file(STRINGS ${NNG_INCLUDE_DIR}/nng/nng.h numbers REGEX "^#define NNG_(MAJOR|MINOR|PATCH)_VERSION ")
list(TRANSFORM numbers REPLACE ".* " "")
list(JOIN numbers . nng_version)
# nng 1.10.1 gives its version as 1.10.0.
orch_require_tested(nng ${nng_version} 1.5.2 1.10.0)
orch_wrap(orch_rpc ${NNG_LIBRARY} nni_aio_begin nng_stream_send nng_stream_recv nni_pipe_send nni_plat_errno
          nni_plat_ncpu nni_aio_finish_error getaddrinfo accept nng_tls_engine_init_mbed nng_tls_engine_fini_mbed
          nni_aio_schedule nni_task_abort)
