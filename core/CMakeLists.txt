file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM lists ${CMAKE_CURRENT_LIST_FILE})
list(TRANSFORM lists REPLACE "/CMakeLists.txt$" "" OUTPUT_VARIABLE library_folders)

# Makes the calling folder the library orch_FOLDER, or with NAME, orch_NAME, linked with the given targets. It takes in
# each folder just below that has no CMakeLists.txt.
function(orch_core_library)
  cmake_parse_arguments(PARSE_ARGV 0 given "" NAME "")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  if(given_NAME)
    set(name ${given_NAME})
  endif()
  file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    if(folder IN_LIST library_folders AND NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  add_library(orch_${name} STATIC ${sources})
  target_include_directories(orch_${name} PUBLIC ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(orch_${name} PUBLIC ${given_UNPARSED_ARGUMENTS})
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
                          "Find what took its place, and fix __wrap_${name}.")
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

foreach(folder IN LISTS library_folders)
  add_subdirectory(${folder})
endforeach()
