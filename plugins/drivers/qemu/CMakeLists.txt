pkg_check_modules(QEMU_JSON REQUIRED IMPORTED_TARGET jansson)

orch_bundled_plugin(PkgConfig::QEMU_JSON)
target_sources(qemu PRIVATE ../exec/words.c)
