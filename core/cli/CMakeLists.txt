foreach(needed IN ITEMS api/CMakeLists.txt server/CMakeLists.txt jobspec/CMakeLists.txt cli/job_file.c client/client.c)
  if(NOT EXISTS ${PROJECT_SOURCE_DIR}/core/${needed})
    return()
  endif()
endforeach()

orch_core_library(orch_agent orch_jobspec orch_http)

add_executable(orch main.c)
target_link_libraries(orch PRIVATE orch_cli)
add_dependencies(orch orch_plugins orch-shim orch-fetch)
