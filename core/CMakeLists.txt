# Makes the calling folder the library orch_FOLDER, linked with the given targets.
function(orch_core_library)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(orch_${name} STATIC ${sources})
  target_include_directories(orch_${name} PUBLIC ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(orch_${name} PUBLIC ${ARGN})
endfunction()

# Has `target` stand in for functions that the static library calls, with __wrap_NAME. The linker passes over a wrap that
# matches nothing in silence, and sees only calls from one object file to another, so each is checked for such a call.
function(orch_wrap target library)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
  execute_process(COMMAND ${CMAKE_NM} --undefined-only ${library} OUTPUT_VARIABLE calls ERROR_QUIET
                  COMMAND_ERROR_IS_FATAL ANY)
  foreach(name IN LISTS ARGN)
    if(NOT calls MATCHES " U ${name}\n")
      message(FATAL_ERROR "orch replaces ${name}, which ${library} lacks or no longer calls. "
                          "Find what took its place, and mend __wrap_${name}.")
    endif()
    target_link_options(${target} PUBLIC LINKER:--wrap=${name} LINKER:--require-defined=__wrap_${name})
  endforeach()
endfunction()

# The wraps rely on a library's private behaviour, so they hold only for versions that the tests have passed with.
function(orch_require_tested library version)
  if(NOT version IN_LIST ARGN AND NOT ORCH_UNTESTED_LIBRARIES)
    list(JOIN ARGN ", " tested)
    message(FATAL_ERROR "orch replaces private functions of ${library}, and has been tested with ${tested}, not with "
                        "${version}. To try it, configure with -DORCH_UNTESTED_LIBRARIES=ON, run ./dev test and "
                        "./dev chaos, and then add the version to ${CMAKE_CURRENT_LIST_FILE}.")
  endif()
endfunction()

orch_add_subdirectories()
