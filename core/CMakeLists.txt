# Makes the calling folder the library orch_FOLDER, linked with the given targets.
function(orch_core_library)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(orch_${name} STATIC ${sources})
  target_include_directories(orch_${name} PUBLIC ${PROJECT_SOURCE_DIR}/core)
  target_link_libraries(orch_${name} PUBLIC ${ARGN})
endfunction()

orch_add_subdirectories()
