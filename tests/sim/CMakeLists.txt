# The world is a cluster without I/O, which unit tests and benchmarks drive too.
add_library(sim_world STATIC world.c)
target_include_directories(sim_world PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(sim_world PRIVATE PLUGIN_DIR="$<TARGET_FILE_DIR:limits>")
target_link_libraries(sim_world PUBLIC orch_server)
add_dependencies(sim_world limits fairshare)

# A copy of the engine that counts its work: see work.c. Its objects come first, so the libraries' own are not linked.
set(core ${PROJECT_SOURCE_DIR}/core)
file(GLOB engine CONFIGURE_DEPENDS ${core}/broker/*.c ${core}/scheduler/*.c ${core}/state/*.c ${core}/model/fit/*.c
     ${core}/model/cluster/*.c)
add_library(sim_engine OBJECT ${engine} ${core}/server/gc_pass.c ${core}/model/job/constraint.c
            ${core}/model/record/record.c ${core}/model/record/record_index.c ${core}/model/record/record_wire.c
            ${core}/base/data/hash.c ${core}/base/data/string_map.c ${core}/base/data/text.c ${core}/base/data/tree.c)
target_link_libraries(sim_engine PRIVATE orch_server)
target_compile_options(sim_engine PRIVATE -O1 -g1 -fsanitize-coverage=trace-pc)

add_executable(orch-sim main.c batch_checker.c chaos.c checker.c history_checker.c naive.c replays.c services.c
               sizes.c steward.c turmoil.c volume_checker.c work.c)
target_link_libraries(orch-sim PRIVATE sim_world)
# Sanitizers add blocks of their own, and the count is only taken on one kind of processor.
if(NOT ORCH_SANITIZE AND NOT ORCH_SANITIZE_THREADS AND NOT CMAKE_CROSSCOMPILING)
  target_link_libraries(orch-sim PRIVATE sim_engine)
  add_test(NAME sim.no_turn_passes_its_bound COMMAND orch-sim --story sizes --from 0 --seeds 16)
  add_test(NAME sim.a_turn_past_its_bound_fails COMMAND orch-sim --story sizes --from 0 --seeds 1 --bound 1000000)
  set_tests_properties(sim.no_turn_passes_its_bound PROPERTIES COST 50)
  set_tests_properties(sim.a_turn_past_its_bound_fails PROPERTIES PASS_REGULAR_EXPRESSION
                       "held the loop for [0-9]+ basic blocks, and the bound is 1000000")
else()
  set_target_properties(sim_engine PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
set_target_properties(orch-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(ORCH_SANITIZE)
  set(seeds 150)
else()
  set(seeds 1000)
endif()
add_test(NAME sim.seeds COMMAND orch-sim --from 1 --seeds ${seeds})
set_tests_properties(sim.seeds PROPERTIES COST 50)
add_test(NAME sim.contention_at_full_size COMMAND orch-sim --story contention --from 1 --seeds 5)
