orch_bundled_plugin()
