orch_core_library(NAME plugin_host orch_plugin)

add_executable(orch-plugin-host main.c)
target_link_libraries(orch-plugin-host PRIVATE orch_plugin_host)
set_target_properties(orch-plugin-host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/orch)
install(TARGETS orch-plugin-host RUNTIME DESTINATION libexec/orch)
