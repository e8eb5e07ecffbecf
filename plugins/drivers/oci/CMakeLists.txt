pkg_check_modules(OCI_JSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(OCI_PULLER REQUIRED IMPORTED_TARGET GLOBAL libcurl libarchive gnutls)

orch_bundled_plugin(PkgConfig::OCI_JSON)

# Only the puller links with libcurl and libarchive. The library is for its tests.
file(GLOB puller_sources CONFIGURE_DEPENDS puller/*.c)
list(FILTER puller_sources EXCLUDE REGEX "/main\\.c$")
add_library(orch_oci_puller STATIC ${puller_sources} files.c reference.c)
target_include_directories(orch_oci_puller PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_compile_definitions(orch_oci_puller PRIVATE PLUGIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(orch_oci_puller PUBLIC orch::util PkgConfig::OCI_JSON PkgConfig::OCI_PULLER Threads::Threads)

add_executable(orch-oci-puller puller/main.c)
target_link_libraries(orch-oci-puller PRIVATE orch_oci_puller)

orch_add_launcher(orch-oci-launcher)
# One of its processes stays beside each container, so it is static for the same reason as the shim.
if(ORCH_HAVE_STATIC_PIE AND NOT ORCH_SANITIZE)
  target_link_libraries(orch-oci-launcher PRIVATE -static-pie)
endif()

foreach(program orch-oci-puller orch-oci-launcher)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
  add_dependencies(oci ${program})
  install(TARGETS ${program} RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
endforeach()
