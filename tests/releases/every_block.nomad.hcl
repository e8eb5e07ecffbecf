# Every block that orch accepts in a service job, with values that are not the defaults. No node suits it.
job "every" {
  name        = "Every block"
  priority    = 60
  all_at_once = true
  datacenters = ["dc1", "dc2"]
  node_pool   = "spare"
  meta { owner = "job" }
  constraint {
    attribute = "${meta.rack}"
    value     = "none"
  }
  affinity {
    attribute = "${attr.kernel.name}"
    regexp    = "^lin"
    weight    = -20
  }
  spread {
    attribute = "${node.datacenter}"
    weight    = 70
    target "dc1" { percent = 80 }
  }
  update {
    stagger           = "11s"
    max_parallel      = 2
    progress_deadline = "876000h"
  }
  ui {
    description = "Waits for ever"
    link {
      label = "Manual"
      url   = "https://manual.invalid"
    }
  }

  group "front" {
    count          = 3
    shutdown_delay = "2s"
    meta { owner = "group" }
    constraint { distinct_hosts = true }
    constraint {
      distinct_property = "${meta.rack}"
      value             = 2
    }
    affinity {
      attribute = "${node.class}"
      value     = "large"
      weight    = 30
    }
    spread { attribute = "${meta.rack}" }
    update {
      health_check     = "task_states"
      min_healthy_time = "12s"
      healthy_deadline = "4m"
      canary           = 1
      auto_revert      = true
      auto_promote     = true
    }
    migrate {
      max_parallel     = 2
      health_check     = "task_states"
      min_healthy_time = "13s"
      healthy_deadline = "6m"
    }
    reschedule {
      attempts       = 3
      interval       = "2h"
      delay          = "14s"
      delay_function = "fibonacci"
      max_delay      = "7m"
      unlimited      = false
    }
    restart {
      attempts         = 4
      interval         = "8m"
      delay            = "16s"
      mode             = "delay"
      render_templates = true
    }
    disconnect {
      lost_after = "9m"
      replace    = true
      reconcile  = "longest_running"
    }
    ephemeral_disk {
      size    = 400
      sticky  = true
      migrate = true
    }
    scaling {
      min     = 1
      max     = 5
      enabled = true
      policy {
        cooldown = "1m"
        check "load" {
          strategy "target-value" { target = 1.5 }
        }
      }
    }
    consul {
      namespace = "shop"
      cluster   = "east"
      partition = "blue"
    }
    volume "data" {
      type            = "host"
      source          = "shared"
      read_only       = true
      sticky          = true
      access_mode     = "single-node-reader-only"
      attachment_mode = "file-system"
    }
    network {
      mode     = "bridge"
      hostname = "front"
      mbits    = 10
      port "http" { to = 80 }
      port "admin" {
        static       = 8081
        host_network = "private"
      }
      dns {
        servers  = ["192.0.2.53"]
        searches = ["shop.invalid"]
        options  = ["ndots:2"]
      }
      cni { args = { tier = "front" } }
    }
    service {
      name                = "front"
      provider            = "consul"
      port                = "http"
      address_mode        = "alloc"
      tags                = ["live"]
      canary_tags         = ["trial"]
      enable_tag_override = true
      on_update           = "ignore_warnings"
      meta { stage = "live" }
      canary_meta { stage = "trial" }
      tagged_addresses { wan = "192.0.2.1" }
      weights {
        passing = 5
        warning = 2
      }
      identity { aud = ["registry"] }
      check_restart {
        limit           = 3
        grace           = "17s"
        ignore_warnings = true
      }
      check {
        name                     = "page"
        type                     = "http"
        protocol                 = "https"
        method                   = "POST"
        path                     = "/health"
        body                     = "ping"
        port                     = "admin"
        address_mode             = "host"
        interval                 = "18s"
        timeout                  = "3s"
        initial_status           = "warning"
        notes                    = "The first page"
        tls_server_name          = "front.invalid"
        tls_skip_verify          = true
        success_before_passing   = 2
        failures_before_warning  = 3
        failures_before_critical = 4
        on_update                = "ignore_warnings"
        header { Accept = ["text/plain"] }
        check_restart { limit = 6 }
      }
      check {
        type         = "grpc"
        grpc_service = "front.Health"
        grpc_use_tls = true
        interval     = "19s"
        timeout      = "4s"
      }
      check {
        type     = "script"
        task     = "main"
        command  = "/bin/test"
        args     = ["-e", "local/ready"]
        interval = "20s"
        timeout  = "5s"
      }
    }

    task "main" {
      driver         = "raw_exec"
      user           = "nobody"
      leader         = true
      kill_signal    = "SIGQUIT"
      kill_timeout   = "21s"
      shutdown_delay = "6s"
      config {
        command = "/bin/sleep"
        args    = ["600"]
      }
      env { MODE = "front" }
      meta { owner = "task" }
      constraint {
        attribute = "${attr.kernel.version}"
        version   = ">= 4"
      }
      affinity {
        attribute        = "${meta.disks}"
        set_contains_any = "ssd,nvme"
        weight           = 40
      }
      restart { attempts = 5 }
      resources {
        cpu        = 150
        memory     = 64
        memory_max = 128
        secrets    = 2
        numa { affinity = "prefer" }
        device "acme/gpu" {
          count = 2
          constraint {
            attribute = "${device.attr.memory}"
            operator  = ">="
            value     = "2 GiB"
          }
          affinity {
            attribute = "${device.model}"
            value     = "fast"
            weight    = 60
          }
        }
      }
      logs {
        max_files     = 3
        max_file_size = 4
      }
      volume_mount {
        volume           = "data"
        destination      = "/data"
        read_only        = true
        propagation_mode = "host-to-task"
        selinux_label    = "Z"
      }
      artifact {
        source      = "https://files.invalid/site.tar.gz"
        destination = "local/site"
        mode        = "dir"
        insecure    = true
        chown       = true
        options { archive = "tar.gz" }
        headers { Accept = "application/gzip" }
      }
      template {
        data                 = "PORT=[[ env \"NOMAD_PORT_http\" ]]"
        destination          = "secrets/port"
        left_delimiter       = "[["
        right_delimiter      = "]]"
        change_mode          = "signal"
        change_signal        = "SIGHUP"
        splay                = "7s"
        perms                = "640"
        uid                  = 1001
        gid                  = 1002
        error_on_missing_key = true
        wait {
          min = "8s"
          max = "22s"
        }
      }
      template {
        source      = "local/site/page.tpl"
        destination = "local/page"
        change_mode = "script"
        change_script {
          command       = "/bin/touch"
          args          = ["local/changed"]
          timeout       = "9s"
          fail_on_error = true
        }
      }
      service {
        name     = "admin"
        provider = "consul"
        address  = "192.0.2.2"
        port     = "admin"
        check {
          type     = "tcp"
          interval = "23s"
          timeout  = "1s"
        }
      }
      identity {
        env  = true
        file = true
      }
      identity {
        name          = "other"
        aud           = ["other.invalid"]
        file          = true
        filepath      = "secrets/other"
        ttl           = "3h"
        change_mode   = "signal"
        change_signal = "SIGUSR1"
      }
      action "list" {
        command = "/bin/ls"
        args    = ["local"]
      }
      scaling "cpu" {
        min = 100
        max = 200
      }
      consul { namespace = "shop" }
    }

    task "helper" {
      driver = "docker"
      config {
        image  = "images.invalid/helper:1"
        init   = true
        labels = { tier = "front" }
        mount {
          type   = "tmpfs"
          target = "/scratch"
        }
      }
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      resources { cores = 1 }
      logs { disabled = true }
      template {
        data        = "FIXED=1"
        destination = "local/fixed"
        env         = true
        once        = true
      }
    }
  }

  group "back" {
    disconnect {
      stop_on_client_after = "10m"
      replace              = false
    }
    network {
      port "shared" {
        static           = 8082
        ignore_collision = true
      }
    }
    task "main" {
      driver = "exec"
      config { command = "/bin/true" }
      resources {
        network {
          port "own" {}
        }
      }
    }
  }
}
