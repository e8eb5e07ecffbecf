find_path(NNG_INCLUDE_DIR nng/nng.h REQUIRED)
find_library(NNG_LIBRARY NAMES libnng.a nng REQUIRED)

orch_core_library(orch_base ${NNG_LIBRARY})
target_include_directories(orch_rpc SYSTEM PRIVATE ${NNG_INCLUDE_DIR})

# nng 1.5 starts three threads a core and has no setting for it, so with the static library wire.c tells it how many
# cores there are.
if(NNG_LIBRARY MATCHES "\\.a$")
  target_link_libraries(orch_rpc PUBLIC mbedtls mbedx509 mbedcrypto)
  target_link_options(orch_rpc PUBLIC LINKER:--wrap=nni_plat_ncpu LINKER:--undefined=__wrap_nni_plat_ncpu)
endif()
