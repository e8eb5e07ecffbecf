pkg_check_modules(TLS REQUIRED IMPORTED_TARGET GLOBAL gnutls)

orch_core_library(orch_base PkgConfig::TLS)
