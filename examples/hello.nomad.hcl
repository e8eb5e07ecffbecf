# A batch job: one task that prints a few lines and ends.
#
#   orch job run examples/hello.nomad.hcl
#   orch alloc logs -job hello
job "hello" {
  type = "batch"

  group "greet" {
    task "say" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo Hello from ${NOMAD_ALLOC_NAME} on ${node.unique.name}; echo I may use ${NOMAD_MEMORY_LIMIT} MB"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
