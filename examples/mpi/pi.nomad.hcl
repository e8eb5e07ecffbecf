# An Open MPI program on a gang of two nodes, which start together or not at all. Each node needs orch on its PATH, and
# Debian's openmpi-bin and python3-mpi4py.
#
#   orch job run -follow examples/mpi/pi.nomad.hcl
#
# The first member runs mpirun. In place of ssh, that reaches the others with "orch alloc exec", and hands each the
# command that it is waiting for. With ACLs, attach a policy to this job that has read-job, alloc-exec and
# alloc-node-exec.
variable "nodes" {
  default = 2
}

variable "address" {
  description = "Where a task finds an agent's API"
  default     = "http://127.0.0.1:4646"
}

job "pi" {
  type = "batch"

  group "ranks" {
    count            = var.nodes
    gang             = true
    max_run_duration = "10m"

    constraint {
      operator = "distinct_hosts"
      value    = "true"
    }

    # MPI cannot restart one member.
    restart {
      attempts = 0
      mode     = "fail"
    }

    task "member" {
      driver = "raw_exec"

      identity {
        env = true
      }

      env {
        ORCH_ADDR = var.address
      }

      config {
        command = "/bin/sh"
        args    = ["local/member"]
      }

      template {
        destination = "local/member"
        data        = <<-EOT
          if [ "$NOMAD_ALLOC_INDEX" = 0 ]; then
            exec mpirun --allow-run-as-root --host "$ORCH_GANG_HOSTS" -np "$ORCH_GANG_SIZE" --wdir / \
              --mca plm_rsh_agent "$NOMAD_TASK_DIR/reach" --mca plm_rsh_no_tree_spawn 1 --leave-session-attached \
              /usr/bin/python3 -c "$(cat local/pi.py)"
          fi
          until [ -e local/start ]; do sleep 0.05; done
          exec sh local/start
        EOT
      }

      # mpirun calls this as it would ssh: with a host, and then a command.
      template {
        destination     = "local/reach"
        perms           = "755"
        left_delimiter  = "<%"
        right_delimiter = "%>"
        data            = <<-EOT
          #!/bin/sh
          line=$(echo "$ORCH_GANG_HOSTS" | tr , '\n' | grep -nxF "$1" | cut -d: -f1)
          shift
          name="$NOMAD_JOB_ID.$NOMAD_GROUP_NAME[$((line - 1))]"
          running='{{range .}}{{if and (eq .Name "'$name'") (eq .ClientStatus "running")}}{{.ID}}{{end}}{{end}}'
          until member=$(orch job allocs -t "$running" "$NOMAD_JOB_ID") || exit; [ -n "$member" ]; do sleep 0.05; done
          echo "$*" | orch alloc exec "$member" sh -c 'cd "$NOMAD_TASK_DIR" && cat > draft && mv draft start'
        EOT
      }

      template {
        destination = "local/pi.py"
        data        = <<-EOT
          from mpi4py import MPI

          world, steps = MPI.COMM_WORLD, 1_000_000
          part = sum(4 / (1 + ((step + 0.5) / steps) ** 2) for step in range(world.rank, steps, world.size))
          total, hosts = world.reduce(part), world.gather(MPI.Get_processor_name())
          if world.rank == 0:
              print(f"pi is {total / steps:.8f}, according to {' and '.join(sorted(hosts))}")
        EOT
      }

      resources {
        cpu    = 500
        memory = 256
      }
    }
  }
}
