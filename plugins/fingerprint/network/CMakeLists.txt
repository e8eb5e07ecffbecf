pkg_check_modules(MNL REQUIRED IMPORTED_TARGET libmnl)

orch_bundled_plugin(PkgConfig::MNL Threads::Threads)
