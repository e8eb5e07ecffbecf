# The page's files, as a table in C.
file(GLOB files CONFIGURE_DEPENDS index.html assets/*)
add_custom_command(OUTPUT files.c DEPENDS embed.cmake ${files} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=files.c -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_library(orch_ui STATIC files.c)
target_include_directories(orch_ui PUBLIC ${PROJECT_SOURCE_DIR}/core)
