add_library(orch_sdk INTERFACE)
add_library(orch::sdk ALIAS orch_sdk)
target_include_directories(orch_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)

include(${CMAKE_CURRENT_SOURCE_DIR}/OrchPlugin.cmake)
