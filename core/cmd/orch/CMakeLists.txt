orch_core_library(NAME commands orch_agent orch_jobspec orch_http)

add_executable(orch main.c)
target_link_libraries(orch PRIVATE orch_commands)
add_dependencies(orch orch_plugins orch-shim orch-plugin-host)
install(TARGETS orch RUNTIME DESTINATION bin)
# The sanitizers' tables have many pointers, which every command of a test would have to relocate.
if(ORCH_SANITIZE)
  set_target_properties(orch PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endif()
