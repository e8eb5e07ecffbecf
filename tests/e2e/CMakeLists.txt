# Each test_NAME.py is the test e2e.NAME, run against this build's orch.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# These start first, so that none of them is left running alone at the end.
set(longest "docker|real_images|qemu|cgroup2|sdk|e2e.ui|servers|fingerprints|job_life|upgrades")

file(GLOB tests CONFIGURE_DEPENDS test_*.py)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM stem)
  string(REGEX REPLACE "^test_" "e2e." name ${stem})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tests/support/run_suite.py ${stem}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77
                                          ENVIRONMENT ORCH_BINARY=${PROJECT_BINARY_DIR}/bin/orch)
  if(name MATCHES "${longest}")
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
  # An agent under emulation has the deadlines of any other, so it gets most of a core to itself.
  if(name MATCHES "kvm|cgroup2")
    set_tests_properties(${name} PROPERTIES PROCESSORS 3)
  endif()
endforeach()
