pkg_check_modules(UV REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

orch_core_library(PkgConfig::UV PkgConfig::JANSSON Threads::Threads m orch::util)
target_compile_definitions(orch_base PUBLIC ORCH_VERSION="${PROJECT_VERSION}")
