pkg_check_modules(CNI_JSON REQUIRED IMPORTED_TARGET jansson)

orch_bundled_plugin(PkgConfig::CNI_JSON)
