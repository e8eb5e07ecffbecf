# A service: two copies of a task that runs until the job is stopped, and is restarted if it ends.
#
#   orch job run examples/clock.nomad.hcl
#   orch alloc logs -f -job clock
#   orch job stop clock
job "clock" {
  type = "service"

  group "tick" {
    count = 2

    task "date" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while :; do date; sleep 1; done"]
      }

      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}
