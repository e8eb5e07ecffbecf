# Makes each test_NAME.c of the calling folder the test FOLDER.NAME. The folder's other sources are
# linked into each of them, as are the given targets.
function(orch_unit_tests)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB tests CONFIGURE_DEPENDS test_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS *.c)
  list(REMOVE_ITEM helpers ${tests})
  foreach(source IN LISTS tests)
    cmake_path(GET source STEM stem)
    string(REGEX REPLACE "^test_" "" name ${stem})
    set(target test_${folder}_${name})
    add_executable(${target} ${source} ${helpers})
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${target} PRIVATE PkgConfig::CMOCKA ${ARGN})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${folder}.${name} COMMAND ${target})
    # cmocka's summary when it has skipped every test. A failure would be listed after it.
    set_tests_properties(${folder}.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 test.*SKIPPED TEST.S.\n$")
  endforeach()
endfunction()

# The time goes into what the tests call, so optimising their own code would only slow the build.
if(NOT ORCH_SANITIZE)
  add_compile_options(-O0 -U_FORTIFY_SOURCE)
endif()

orch_add_subdirectories()
