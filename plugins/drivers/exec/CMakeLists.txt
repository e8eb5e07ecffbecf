pkg_check_modules(SECCOMP REQUIRED libseccomp)

orch_bundled_plugin()

file(GLOB sources CONFIGURE_DEPENDS launcher/*.c)
add_executable(orch-exec-launcher ${sources})
target_include_directories(orch-exec-launcher PRIVATE ${PROJECT_SOURCE_DIR}/plugins ${SECCOMP_INCLUDE_DIRS})
target_link_libraries(orch-exec-launcher PRIVATE orch::sdk ${SECCOMP_LDFLAGS})
set_target_properties(orch-exec-launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
# Two of its processes stay beside each task, so it is static for the same reason as the shim.
if(ORCH_HAVE_STATIC_PIE AND NOT ORCH_SANITIZE)
  target_link_libraries(orch-exec-launcher PRIVATE -static-pie)
endif()
# ThreadSanitizer would add a thread to those that the task's limit counts, and bars entering its namespaces.
target_compile_options(orch-exec-launcher PRIVATE -fno-sanitize=thread)
target_link_options(orch-exec-launcher PRIVATE -fno-sanitize=thread)
add_dependencies(exec orch-exec-launcher)
install(TARGETS orch-exec-launcher RUNTIME DESTINATION ${ORCH_PLUGIN_DIR})
