pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)

orch_bundled_plugin(fingerprint_common PkgConfig::MNL Threads::Threads)
