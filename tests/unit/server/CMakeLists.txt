orch_unit_tests(sim_world)
foreach(function rpc_reply rpc_reply_error rpc_request_watch rpc_request_timeout_ms node_calls_identify server_submit
                 node_calls_check_holder consensus_cluster clock_gettime)
  target_link_options(test_server_node_traffic PRIVATE LINKER:--wrap=${function})
endforeach()
