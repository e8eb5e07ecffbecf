orch_bundled_plugin()
target_link_libraries(fairshare PRIVATE m)
