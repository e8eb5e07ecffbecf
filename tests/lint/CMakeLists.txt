find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME lint.layers COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_layers.py)
add_test(NAME lint.architecture COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_architecture.py)
add_test(NAME lint.links COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_links.py)
