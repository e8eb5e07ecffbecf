pkg_check_modules(QEMU_JSON REQUIRED IMPORTED_TARGET jansson)

orch_bundled_plugin(PkgConfig::QEMU_JSON)

add_executable(orch-qemu-launcher launcher/main.c)
target_link_libraries(orch-qemu-launcher PRIVATE orch::util)
set_target_properties(orch-qemu-launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
add_dependencies(qemu orch-qemu-launcher)
install(TARGETS orch-qemu-launcher RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
