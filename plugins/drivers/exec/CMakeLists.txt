orch_bundled_plugin()

orch_add_launcher(orch-exec-launcher)
set_target_properties(orch-exec-launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
# Two of its processes stay beside each task, so it is static for the same reason as the shim.
if(ORCH_HAVE_STATIC_PIE AND NOT ORCH_SANITIZE)
  target_link_libraries(orch-exec-launcher PRIVATE -static-pie)
endif()
add_dependencies(exec orch-exec-launcher)
install(TARGETS orch-exec-launcher RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
