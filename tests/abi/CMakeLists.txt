find_package(Python3 REQUIRED COMPONENTS Interpreter)

# It uses nothing that is built, so one build is enough to run it in.
if(NOT ORCH_SANITIZE)
  add_test(NAME abi.headers COMMAND Python3::Interpreter -B -m unittest -v test_headers
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endif()
