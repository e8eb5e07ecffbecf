pkg_check_modules(FETCH REQUIRED IMPORTED_TARGET GLOBAL libcurl libarchive gnutls)

orch_core_library(orch_model orch_http PkgConfig::FETCH)

add_executable(orch-fetch main.c)
target_link_libraries(orch-fetch PRIVATE orch_fetch)
set_target_properties(orch-fetch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/orch)
install(TARGETS orch-fetch RUNTIME DESTINATION libexec/orch)
