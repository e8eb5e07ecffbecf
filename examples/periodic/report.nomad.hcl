# A job that runs every night, and never twice at once.
#
#   orch job run examples/periodic/report.nomad.hcl
#   orch job periodic force report
#   orch job status report
variable "cron" {
  description = "When it runs."
  default     = "30 2 * * *"
}

job "report" {
  type = "batch"

  periodic {
    crons            = [var.cron]
    time_zone        = "Europe/Paris"
    prohibit_overlap = true
  }

  group "report" {
    task "disks" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo Disks of ${node.unique.name}; df -h ."]
      }

      resources {
        cpu    = 50
        memory = 16
      }
    }
  }
}
