pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET GLOBAL gnutls)

orch_core_library(orch_acl orch_broker orch_raft orch_tunnel PkgConfig::GNUTLS)
