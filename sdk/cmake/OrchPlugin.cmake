# orch_add_plugin(NAME SOURCE...) builds NAME.so as the target NAME. It sees the SDK's headers, exports only its
# descriptor, and fails to link, rather than to run, if a function is missing.
function(orch_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${name} PRIVATE orch::sdk)
  target_link_options(${name} PRIVATE LINKER:-z,now LINKER:-z,defs)
endfunction()
