# The relay and the tunnel are tested here, against the same expectations as the listener that they stand in for.
orch_unit_tests(orch_http orch_rpc)
target_sources(test_http_exchange PRIVATE ${PROJECT_SOURCE_DIR}/core/server/relay.c
                                          ${PROJECT_SOURCE_DIR}/core/client/tunnel.c)
