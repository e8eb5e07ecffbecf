# orch_add_plugin(NAME SOURCE...) builds NAME.so as the target NAME. It has the SDK's headers and what it calls of the
# SDK's library, exports only its descriptor, and fails to link, rather than to run, if a function is missing.
function(orch_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE orch::util)
  target_link_options(${name} PRIVATE LINKER:-z,now LINKER:-z,defs LINKER:--gc-sections LINKER:--as-needed)
endfunction()

set_property(GLOBAL PROPERTY ORCH_LAUNCHER_SOURCE "${CMAKE_CURRENT_LIST_DIR}/launcher.c")

# orch_add_launcher(NAME) builds the program NAME, which a driver that uses orch/util/sandbox.h ships beside its own
# file. It goes where plugins go, and needs libseccomp.
function(orch_add_launcher name)
  find_library(ORCH_SECCOMP seccomp)
  if(NOT ORCH_SECCOMP)
    message(FATAL_ERROR "${name} needs libseccomp: install libseccomp-dev, or your system's equivalent.")
  endif()
  get_property(source GLOBAL PROPERTY ORCH_LAUNCHER_SOURCE)
  add_executable(${name} ${source})
  get_filename_component(folder "${ORCH_SECCOMP}" DIRECTORY)
  target_link_directories(${name} PRIVATE "${folder}")
  # ThreadSanitizer would add a thread to those that the task's limit counts, and bars entering its namespaces.
  target_compile_options(${name} PRIVATE -fno-sanitize=thread)
  target_link_libraries(${name} PRIVATE orch::util seccomp -fno-sanitize=thread)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  if(CMAKE_LIBRARY_OUTPUT_DIRECTORY)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  endif()
endfunction()
