bind_addr = "{{ GetAllInterfaces | include \"name\" `lo` | attr \"address\" }}"
advertise { http = "[::1]:80", rpc = "a" }
server { job_max_source_size = "1.5MiB" heartbeat_grace = "1s" }
client { options { "driver.raw_exec.enable" = 1 } host_network "n" { cidr = "10.0.0.0/8" } }
plugin "docker" { config { enabled = true gc { a = 010 } gc { a = <<-E
  x
  E
} } }
tls { http = false }
