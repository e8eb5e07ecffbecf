# find_package(orch-sdk 1 REQUIRED) gives the target orch::sdk and the function orch_add_plugin().
if(NOT TARGET orch::sdk)
  get_filename_component(_orch_include "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
  add_library(orch::sdk INTERFACE IMPORTED)
  set_target_properties(orch::sdk PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_orch_include}")
  unset(_orch_include)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/OrchPlugin.cmake")
