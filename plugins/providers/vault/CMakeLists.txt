pkg_check_modules(VAULT_JSON REQUIRED IMPORTED_TARGET jansson)

# libcurl is loaded when the plugin is turned on.
orch_bundled_plugin(PkgConfig::VAULT_JSON ${CMAKE_DL_LIBS})
target_compile_definitions(vault PRIVATE CURL_SONAME="${CURL_SONAME}")
target_include_directories(vault SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
