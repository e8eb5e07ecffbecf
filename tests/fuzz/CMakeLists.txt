# Each fuzz_NAME.c is a libFuzzer target when ORCH_FUZZ is on. Otherwise it is the test fuzz.NAME, which replays the
# seeds and past findings in cases/NAME.
option(ORCH_FUZZ "Link the fuzz targets with libFuzzer" OFF)

file(GLOB sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM target)
  string(REGEX REPLACE "^fuzz_" "" name ${target})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE orch_acl orch_jobspec orch_template orch_config orch_plugin orch_dns orch_api)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(ORCH_FUZZ)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE replay.c)
    add_test(NAME fuzz.${name} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/cases/${name})
  endif()
endforeach()
target_link_libraries(fuzz_applying PRIVATE sim_world)
if(ORCH_FUZZ)
  # Clang leaves the sanitizers' functions to the program that loads a plugin, and libFuzzer keeps its counters.
  target_link_options(limits PRIVATE LINKER:-z,undefs,-z,nodelete)
  target_link_options(fairshare PRIVATE LINKER:-z,undefs,-z,nodelete)
endif()
