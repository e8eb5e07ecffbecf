add_compile_definitions(BUILD_DIR="${PROJECT_BINARY_DIR}")
orch_unit_tests(orch_plugin)
add_dependencies(test_plugin_processes raw_exec orch-shim)
