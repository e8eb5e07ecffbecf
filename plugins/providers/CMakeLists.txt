orch_add_subdirectories()
