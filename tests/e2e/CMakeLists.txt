# Each test_NAME.py is the test e2e.NAME, run against this build's orch.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# These start first, so that none of them is left running alone at the end.
set(longest "docker|real_images|qemu|cgroup2|sdk|e2e.ui|servers|fingerprints|job_life|upgrades")
# The time of these goes to an engine, a browser, an emulator or a compiler.
set(outside "docker|real_images|qemu|cgroup2|sdk|e2e.ui")
# These keep a core busy, where the others mostly wait.
set(busiest "${outside}|oci_images|oci_containers")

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
  if(name MATCHES "${outside}")
    set_tests_properties(${name} PROPERTIES LABELS outside)
  endif()
  # An agent under emulation has the deadlines of any other, so it gets most of a core to itself.
  if(name MATCHES "kvm|cgroup2")
    set_tests_properties(${name} PROPERTIES PROCESSORS 4)
  elseif(name MATCHES "${busiest}")
    set_tests_properties(${name} PROPERTIES PROCESSORS 2)
  endif()
endforeach()
