add_compile_definitions(BUILD_DIR="${PROJECT_BINARY_DIR}")
orch_unit_tests(orch_plugin)
add_dependencies(test_plugin_processes raw_exec orch-shim)
target_link_options(test_plugin_processes PRIVATE LINKER:--wrap=lost_shims_find,--wrap=shim_pool_expire)

# The toy interface is added as a file of core/plugin/interfaces would be, to the test and to a helper of its own.
add_executable(toy-plugin-host ${PROJECT_SOURCE_DIR}/core/cmd/plugin-host/main.c)
target_link_libraries(toy-plugin-host PRIVATE orch_plugin_host)
orch_add_plugin(greeter toy/greeter.c)
set_target_properties(toy-plugin-host greeter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                                         LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
orch_list_interfaces(toy-plugin-host toy/toy.c)
orch_list_interfaces(test_plugin_interfaces toy/toy.c)
add_dependencies(test_plugin_interfaces toy-plugin-host greeter)
