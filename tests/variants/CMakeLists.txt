# Builds of orch with one thing changed, so that the real one needs no hook for tests. They are beside it, but not
# installed.
function(orch_variant name)
  add_executable(orch-${name} ${PROJECT_SOURCE_DIR}/core/cmd/orch/main.c ${ARGN})
  target_link_libraries(orch-${name} PRIVATE orch_commands)
  add_dependencies(orch-${name} orch)
endfunction()

orch_variant(forgetful forgetful.c)
target_link_options(orch-forgetful PRIVATE LINKER:--wrap=leader_submit)

# The files that read the cluster version are compiled again, and take the place of those in the libraries.
set(readers server/peers.c state/apply.c state/command.c state/snapshot.c)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/core/)
orch_variant(newer ${readers})
target_compile_options(orch-newer PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/newer.h)
