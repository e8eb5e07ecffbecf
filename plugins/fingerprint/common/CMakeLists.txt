add_library(fingerprint_common STATIC probe.c cgroup.c)
target_include_directories(fingerprint_common PUBLIC ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(fingerprint_common PUBLIC orch::sdk)
set_target_properties(fingerprint_common PROPERTIES C_VISIBILITY_PRESET hidden)
