# The world is a cluster without I/O, which unit tests and benchmarks drive too.
add_library(sim_world STATIC world.c)
target_include_directories(sim_world PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(sim_world PRIVATE PLUGIN_DIR="$<TARGET_FILE_DIR:limits>")
target_link_libraries(sim_world PUBLIC orch_server)
add_dependencies(sim_world limits fairshare)

add_executable(orch-sim main.c chaos.c checker.c naive.c replays.c services.c steward.c turmoil.c)
target_link_libraries(orch-sim PRIVATE sim_world)
set_target_properties(orch-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(ORCH_SANITIZE)
  set(seeds 150)
else()
  set(seeds 1000)
endif()
add_test(NAME sim.seeds COMMAND orch-sim --from 1 --seeds ${seeds})
set_tests_properties(sim.seeds PROPERTIES COST 50)
add_test(NAME sim.contention_at_full_size COMMAND orch-sim --story contention --from 1 --seeds 5)
