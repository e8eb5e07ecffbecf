# Every block and key of the job specification. It parses, but is no valid job.
job "every" {
  id = "every-id"
  name = "Every"
  region = "global"
  namespace = "default"
  type = "service"
  priority = 60
  all_at_once = true
  datacenters = ["dc1"]
  node_pool = "default"
  meta { a = 1 }
  constraint {
    attribute = "${attr.a}"
    value = "b"
  }
  constraint { distinct_hosts = true }
  constraint { distinct_hosts = false }
  constraint {
    distinct_property = "${meta.r}"
    value = 2
  }
  constraint {
    attribute = "a"
    version = ">1"
  }
  constraint {
    attribute = "a"
    set_contains_any = "a,b"
  }
  constraint {
    attribute = "a"
    is_set = true
  }
  affinity {
    attribute = "a"
    regexp = "b"
    weight = 5
  }
  affinity {
    attribute = "a"
    value = "b"
  }
  spread {
    attribute = "a"
    weight = 5
    target "x" { percent = 5 }
  }
  update {
    stagger = "1s"
    max_parallel = 1
    health_check = "checks"
    min_healthy_time = "1s"
    healthy_deadline = "2s"
    progress_deadline = "3s"
    canary = 1
    auto_revert = true
    auto_promote = true
  }
  multiregion {
    strategy {
      max_parallel = 1
      on_failure = "fail_all"
    }
    region "r" {
      count = 1
      datacenters = ["a"]
      node_pool = "p"
      meta { a = "b" }
    }
  }
  periodic {
    cron = "* * * * *"
    crons = ["@daily"]
    prohibit_overlap = true
    time_zone = "UTC"
    enabled = true
  }
  parameterized {
    payload = "optional"
    meta_required = ["a"]
    meta_optional = ["b"]
  }
  reschedule {
    attempts = 1
    interval = "1h"
    delay = "10s"
    delay_function = "constant"
    max_delay = "1m"
    unlimited = false
  }
  migrate {
    max_parallel = 1
    health_check = "checks"
    min_healthy_time = "1s"
    healthy_deadline = "2s"
  }
  ui {
    description = "d"
    link {
      label = "l"
      url = "u"
    }
  }
  vault { role = "jobrole" }
  secret "js" {
    provider = "nomad"
    path = "p"
  }
  task "top" { driver = "exec" }
  group "g" {
    count = 2
    shutdown_delay = "1s"
    stop_after_client_disconnect = "1s"
    max_client_disconnect = "1s"
    prevent_reschedule_on_lost = true
    consul {
      namespace = "n"
      cluster = "c"
      partition = "p"
    }
    disconnect {
      lost_after = "1s"
      replace = false
      reconcile = "best_score"
      stop_on_client_after = "1s"
    }
    restart {
      attempts = 1
      interval = "1m"
      delay = "1s"
      mode = "fail"
      render_templates = true
    }
    ephemeral_disk {
      sticky = true
      migrate = true
      size = 5
    }
    scaling {
      min = 1
      max = 3
      enabled = true
      type = "horizontal"
      policy {
        cooldown = "1m"
        check "a" {
          strategy "t" { target = 1.5 }
        }
        m = { a = { b = 1 }, c = [{ d = 1 }], n = null }
      }
    }
    volume "v" {
      type = "csi"
      source = "s"
      read_only = true
      sticky = true
      access_mode = "a"
      attachment_mode = "b"
      per_alloc = true
      mount_options {
        fs_type = "x"
        mount_flags = ["a"]
      }
    }
    network {
      mode = "bridge"
      device = "d"
      cidr = "c"
      ip = "i"
      mbits = 5
      hostname = "h"
      dns {
        servers = ["a"]
        searches = ["b"]
        options = ["c"]
      }
      cni { args = { a = "b" } }
      port "a" {}
      port "b" {
        static = 1
        to = 2
        host_network = "h"
        ignore_collision = true
      }
    }
    service {
      name = "s"
      tags = ["a"]
      canary_tags = ["b"]
      enable_tag_override = true
      port = 80
      address_mode = "host"
      address = "a"
      meta { a = "b" }
      canary_meta { a = "b" }
      tagged_addresses { a = "b" }
      task = "t"
      on_update = "ignore"
      provider = "consul"
      cluster = "c"
      kind = "k"
      weights {
        passing = 1
        warning = 2
      }
      identity { aud = ["a"] }
      check_restart {
        limit = 1
        grace = "1s"
        ignore_warnings = true
      }
      check {
        name = "n"
        type = "http"
        command = "c"
        args = ["a"]
        path = "/"
        protocol = "http"
        port = "a"
        expose = true
        address_mode = "host"
        advertise = "a"
        interval = "1s"
        timeout = "1s"
        initial_status = "passing"
        notes = "n"
        tls_server_name = "t"
        tls_skip_verify = true
        header { A = ["b"] }
        method = "GET"
        check_restart { limit = 1 }
        grpc_service = "g"
        grpc_use_tls = true
        task = "t"
        success_before_passing = 1
        failures_before_critical = 2
        failures_before_warning = 3
        body = "b"
        on_update = "ignore"
      }
      connect {
        native = true
        sidecar_service {
          tags = ["a"]
          port = "p"
          disable_default_tcp_check = true
          meta { a = "b" }
          proxy {
            local_service_address = "a"
            local_service_port = 1
            expose {
              path {
                path = "p"
                protocol = "h"
                local_path_port = 1
                listener_port = "l"
              }
            }
            upstreams {
              destination_name = "d"
              destination_namespace = "n"
              destination_peer = "p"
              destination_partition = "p"
              destination_type = "t"
              local_bind_port = 1
              datacenter = "d"
              local_bind_address = "a"
              local_bind_socket_path = "p"
              local_bind_socket_mode = "m"
              mesh_gateway { mode = "local" }
              config { a = { b = 1 } }
            }
            transparent_proxy {
              uid = "1"
              outbound_port = 1
              exclude_inbound_ports = ["a"]
              exclude_outbound_ports = [1]
              exclude_outbound_cidrs = ["c"]
              exclude_uids = ["u"]
              no_dns = true
            }
            config {
              a = { b = 1 }
              c { d = 1 }
            }
          }
        }
        sidecar_task {
          name = "n"
          driver = "d"
          user = "u"
          config { a = 1 }
          env { a = 1 }
          resources { cpu = 1 }
          meta { a = 1 }
          kill_timeout = "1s"
          logs { max_files = 1 }
          shutdown_delay = "1s"
          kill_signal = "s"
          volume_mount { volume = "v" }
          identity { name = "i" }
        }
        gateway {
          proxy {
            connect_timeout = "1s"
            envoy_gateway_bind_tagged_addresses = true
            envoy_gateway_bind_addresses "n" {
              address = "a"
              port = 1
            }
            envoy_gateway_no_default_bind = true
            envoy_dns_discovery_type = "t"
            config { a = 1 }
          }
          ingress {
            tls {
              enabled = true
              tls_min_version = "a"
              tls_max_version = "b"
              cipher_suites = ["c"]
              sds {
                cluster_name = "c"
                cert_resource = "r"
              }
            }
            listener {
              port = 1
              protocol = "p"
              service {
                name = "n"
                hosts = ["h"]
                tls { enabled = true }
                request_headers {
                  add { a = "b" }
                  set { a = "b" }
                  remove = ["r"]
                }
                response_headers { remove = ["r"] }
                max_connections = 1
                max_pending_requests = 1
                max_concurrent_requests = 1
              }
            }
          }
          terminating {
            service {
              name = "n"
              ca_file = "c"
              cert_file = "c"
              key_file = "k"
              sni = "s"
            }
          }
          mesh {}
        }
      }
    }
    task "t" {
      driver = "docker"
      user = 1000
      leader = true
      kill_timeout = "1s"
      shutdown_delay = 5
      kill_signal = "SIGINT"
      kind = "k"
      config {
        a = { b = { c = 1 }, d = [{ e = null }], n = null }
        l = [{ a = { b = 1 } }, 1, null]
        em = {}
        el = []
        f = 1.5
        x "l1" "l2" { a = { b = 1 } }
        x "l3" { }
        y { a = 1 }
        y {
          z { a = null }
        }
      }
      env { a = 1 }
      lifecycle {
        hook = "prestart"
        sidecar = true
      }
      resources {
        cpu = 1
        cores = 2
        memory = 3
        memory_max = 4
        disk = 5
        iops = 6
        secrets = 7
        numa {
          affinity = "none"
          devices = ["a"]
        }
        device "a/b" {
          count = 1
          constraint {
            attribute = "a"
            value = "b"
          }
          affinity {
            attribute = "a"
            value = "b"
          }
        }
        network {
          port "x" {}
        }
      }
      logs {
        max_files = 1
        max_file_size = 2
        enabled = true
        disabled = true
      }
      artifact {
        source = "s"
        options { a = "b" }
        headers { a = "b" }
        mode = "any"
        insecure = true
        destination = "d"
        chown = true
      }
      artifact { source = "s" }
      template {}
      template {
        source = "s"
        destination = "d"
        data = "d"
        change_mode = "script"
        change_script {
          command = "c"
          args = ["a"]
          timeout = "1s"
          fail_on_error = true
        }
        change_signal = "sighup"
        once = true
        splay = "1s"
        perms = 644
        uid = 1
        gid = 2
        left_delimiter = "["
        right_delimiter = "]"
        env = true
        vault_grace = "1s"
        wait {
          min = "1s"
          max = "2s"
        }
        error_on_missing_key = true
      }
      template {
        change_script {}
        wait {}
      }
      dispatch_payload { file = "f" }
      volume_mount {
        volume = "v"
        destination = "d"
        read_only = true
        propagation_mode = "private"
        selinux_label = "z"
      }
      csi_plugin {
        id = "i"
        type = "node"
        mount_dir = "m"
        stage_publish_base_dir = "s"
        health_timeout = "1s"
      }
      scaling "cpu" {
        min = 1
        max = 2
        policy { a = 1 }
      }
      scaling "mem" {}
      identity {
        env = true
        file = true
      }
      identity {
        name = "n"
        aud = ["a"]
        change_mode = "signal"
        change_signal = "s"
        env = true
        file = true
        filepath = "f"
        service_name = "s"
        ttl = "1h"
      }
      action "a" {
        command = "c"
        args = ["a"]
      }
      schedule {
        cron {
          start = "s"
          end = "e"
          timezone = "t"
        }
      }
      secret "s" {
        provider = "p"
        path = "p"
        config { a = 1 }
        env { a = 1 }
      }
      consul { cluster = "c" }
      vault {
        policies = ["a"]
        role = "r"
        namespace = "n"
        cluster = "c"
        env = false
        disable_file = true
        change_mode = "noop"
        change_signal = "s"
        allow_token_expiration = true
      }
    }
  }
}
