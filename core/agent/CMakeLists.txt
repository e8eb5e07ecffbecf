foreach(needed IN ITEMS api/CMakeLists.txt server/CMakeLists.txt jobspec/CMakeLists.txt cli/job_file.c client/client.c)
  if(NOT EXISTS ${PROJECT_SOURCE_DIR}/core/${needed})
    return()
  endif()
endforeach()

orch_core_library(orch_api orch_server orch_client orch_config orch_http)
