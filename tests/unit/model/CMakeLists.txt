pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET msgpack-c msgpack)
orch_unit_tests(orch_state PkgConfig::MSGPACK)
