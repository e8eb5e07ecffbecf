# The relay and the tunnel are tested here, against the same expectations as the listener that they stand in for.
orch_unit_tests(orch_tunnel)
