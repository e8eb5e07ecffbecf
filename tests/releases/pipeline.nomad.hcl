# The keys for batch work, and those for secrets. It waits for ever, since no node suits it.
job "pipeline" {
  type  = "batch"
  after = ["done"]
  constraint {
    attribute = "${meta.rack}"
    value     = "none"
  }

  group "prepare" {
    count            = 4
    max_running      = 2
    max_run_duration = "2h"
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/true" }
      vault {
        role        = "reader"
        change_mode = "noop"
      }
      secret "db" {
        provider = "nomad"
        path     = "nomad/jobs/pipeline"
      }
    }
  }

  group "solve" {
    after = ["prepare"]
    count = 3
    gang  = true
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}
