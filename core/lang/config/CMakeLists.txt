pkg_check_modules(LIBCONFIG REQUIRED IMPORTED_TARGET GLOBAL libconfig)

orch_core_library(orch_hcl PkgConfig::LIBCONFIG)
