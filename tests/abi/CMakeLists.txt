find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_test(NAME abi.headers COMMAND Python3::Interpreter -B -m unittest -v test_headers
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
