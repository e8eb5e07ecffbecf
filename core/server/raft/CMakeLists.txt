# Before 0.22.1, libraft's replicas can apply different entries, and entries can be lost at a restart.
pkg_check_modules(RAFT QUIET raft)
if(NOT RAFT_FOUND OR RAFT_VERSION VERSION_LESS 0.22.1)
  # A later run must look again.
  unset(RAFT_FOUND CACHE)
  message(FATAL_ERROR "orch needs libraft 0.22.1 or later, because older versions lose data (found: "
                      "\"${RAFT_VERSION}\"). On Debian 12 it is in bookworm-backports, and ./dev installs it.")
endif()

# Linked statically, so that running orch needs no backport, and so that workarounds.c can stand in for parts of it.
find_library(RAFT_LIBRARY NAMES libraft.a HINTS ${RAFT_LIBDIR} REQUIRED)
pkg_check_modules(RAFT_NEEDS REQUIRED IMPORTED_TARGET GLOBAL liblz4 zlib)

orch_core_library(${RAFT_LIBRARY} orch_tls PkgConfig::RAFT_NEEDS)
target_include_directories(orch_raft SYSTEM PRIVATE ${RAFT_INCLUDE_DIRS})
orch_require_tested(libraft ${RAFT_VERSION} 0.22.1)
orch_wrap(orch_raft ${RAFT_LIBRARY} UvOsIoDestroy uvSegmentLoadAll UvFsCreateTempFile UvFsReadFile UvFsRemoveFile
          UvFsProbeCapabilities UvFsAllocateFile UvWriterInit byteCrc32 configurationEncode)
