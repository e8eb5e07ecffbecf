# Not by pkg-config, since Debian 13's file for it names a folder that does not exist.
find_library(MSGPACK_LIBRARY NAMES msgpack-c msgpackc REQUIRED)
orch_unit_tests(orch_state ${MSGPACK_LIBRARY})
