set(ORCH_PLUGIN_DIR lib/orch/plugins)
add_custom_target(orch_plugins)

# Makes the calling folder's sources the bundled plugin of the folder's name, linked with the given targets.
function(orch_bundled_plugin)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  orch_add_plugin(${name} ${sources})
  target_compile_definitions(${name} PRIVATE PLUGIN_VERSION="${PROJECT_VERSION}")
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ORCH_PLUGIN_DIR})
  add_dependencies(orch_plugins ${name})
  install(TARGETS ${name} LIBRARY DESTINATION ${ORCH_PLUGIN_DIR})
endfunction()

orch_add_subdirectories()
