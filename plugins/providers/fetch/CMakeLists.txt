pkg_check_modules(FETCH_JSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
pkg_check_modules(FETCH REQUIRED IMPORTED_TARGET GLOBAL libcurl libarchive gnutls)

orch_bundled_plugin(PkgConfig::FETCH_JSON)

# Only the program links with libcurl and libarchive. The library is for its tests.
add_library(orch_fetch STATIC program/clone.c program/download.c program/install.c program/source.c program/failure.c)
target_include_directories(orch_fetch PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_compile_definitions(orch_fetch PRIVATE PLUGIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(orch_fetch PUBLIC orch::util PkgConfig::FETCH_JSON PkgConfig::FETCH)

add_executable(orch-fetch program/main.c)
target_link_libraries(orch-fetch PRIVATE orch_fetch)
set_target_properties(orch-fetch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
add_dependencies(fetch orch-fetch)
install(TARGETS orch-fetch RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
