orch_unit_tests(orch_raft)
target_link_options(test_consensus_log PRIVATE LINKER:--wrap=UvOsIoSubmit,--wrap=bulk_file_open)
