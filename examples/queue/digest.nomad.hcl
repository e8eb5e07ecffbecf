# A queue: each dispatch is one piece of work, and a quota lets two run at a time. The rest wait their turn.
#
#   orch quota apply examples/queue/quota.hcl
#   orch namespace apply -quota two-at-a-time queue
#   orch job run examples/queue/digest.nomad.hcl
#   for file in docs/*.md; do orch job dispatch -namespace queue -detach -meta name=$file digest $file; done
#   orch quota status two-at-a-time
job "digest" {
  type      = "batch"
  namespace = "queue"

  parameterized {
    payload       = "required"
    meta_required = ["name"]
  }

  group "digest" {
    task "sum" {
      driver = "raw_exec"

      dispatch_payload {
        file = "input"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "sleep 0.5; echo $NOMAD_META_name $(sha256sum < local/input)"]
      }

      resources {
        cpu    = 50
        memory = 16
      }
    }
  }
}
