/* An agent's configuration in each format, merged and completed, and what is said of a wrong one. */
#include "base/data/text.h"
#include "base/data/units.h"
#include "lang/config/config.h"
#include "support/loop.h"

static Error *add(AgentConfig *config, const char *name, const char *text)
{
    return config_read_text(config, name, text, strlen(text));
}

static Error *try_alone(const char *name, const char *text)
{
    AUTO_CONFIG AgentConfig *config = config_new(false);
    TRY(add(config, name, text));
    TRY(config_finish(config));
    return config_check_agent(config);
}

static void the_three_formats_mean_the_same(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"a.conf",
         "\uFEFFdata_dir = \"/d\" \"ata\";\r\nlog_level = \"WARN\"; ports = { http = 0x50; };\n"
         "server = { heartbeat_grace = \"2s\"; job_max_source_size = \"1.5KiB\"; };\n"
         "client = { enabled = true; memory_total_mb = 4294967296; servers = [\"a\", \"b\",];\n"
         "  meta = { rack = { row = 7; }; }; reserved = { reserved_ports = \"3,1-2\"; };\n"
         "  host_volume = { v = { path = \"/v\"; read_only = true; }; }; };\n"
         "plugins = { p = { enabled = true; config = { big = 3000000000; gc = ({ a = 1; }, { a = 2.5; }); }; }; };"
         " # no newline"},
        {"a.hcl", "data_dir = \"/data\", log_level = \"warn\"\nports = { http = 80 }\n"
                  "server { heartbeat_grace = \"2s\" }\nserver { job_max_source_size = 1536 }\n"
                  "client {\nenabled = \"true\"\nmemory_total_mb = 4294967296\nservers = [\"a\", \"b\"]\n"
                  "meta { \"rack.row\" = 7 }\nreserved { reserved_ports = \"1-3\" }\n"
                  "host_volume \"v\" { path = \"/v\" read_only = true }\n}\n"
                  "plugin \"p\" { config { enabled = true big = 3000000000 gc { a = 1 } gc { a = 2.5 } } }"},
        {"a.json", "{\"Data_Dir\": \"/data\", \"log_level\": \"warn\", \"ports\": [{\"http\": 80}],"
                   "\"server\": {\"heartbeat_grace\": \"2s\", \"job_max_source_size\": \"1536\"},"
                   "\"client\": {\"enabled\": true, \"memory_total_mb\": 4294967296, \"servers\": [\"a\", \"b\"],"
                   "\"meta\": [{\"rack.row\": \"7\"}], \"reserved\": {\"reserved_ports\": \"1,2,3,3\"},"
                   "\"host_volume\": [{\"v\": [{\"path\": \"/v\", \"read_only\": true}]}]},"
                   "\"plugin\": {\"p\": {\"config\": {\"enabled\": true, \"big\": 3000000000, \"gc\": [{\"a\": 1}, "
                   "{\"a\": 2.5}]}}}}"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_CONFIG AgentConfig *config = config_new(false);
        assert_succeeds(add(config, files[i][0], files[i][1]));
        assert_succeeds(config_finish(config));
        assert_succeeds(config_check_agent(config));
        assert_int_equal(config->warnings.count, 0);
        assert_string_equal(config->client.alloc_dir, "/data/alloc");
        assert_string_equal(config->log_level, "warn");
        assert_string_equal(config->http.advertise, "127.0.0.1:80");
        assert_int_equal(config->server.heartbeat_grace_ns, 2 * SECOND);
        assert_int_equal(config->server.job_max_source_bytes, 1536);
        assert_int_equal(config->client.memory_total_mb, 4294967296);
        assert_int_equal(config->client.servers.count, 2);
        assert_string_equal(string_map_get(&config->client.meta, "rack.row"), "7");
        assert_int_equal(config->client.reserved.port_list.count, 3);
        assert_true(config->client.host_volumes.items[0].read_only);

        AUTO_BUF Buf json = {0};
        value_write_json(&(JsonWriter){.out = &json}, config_plugin(config, "p")->config);
        assert_string_equal(json.data, "{\"big\":3000000000,\"gc\":[{\"a\":1},{\"a\":2.5}]}");
        assert_int_equal(config_plugin(config, "p")->enabled, SWITCH_ON);
    }
}

static void a_later_file_overrides_values_and_adds_to_maps_and_lists(void **state)
{
    (void)state;
    AUTO_CONFIG AgentConfig *config = config_new(false);
    assert_succeeds(add(config, "1.hcl",
                        "name = \"one\" region = \"r\" consul {} client { servers = [\"a\"] meta { a = 1 b = 1 } "
                        "options { \"driver.raw_exec.enable\" = 1 } }"));
    assert_succeeds(add(config, "2.conf",
                        "name = \"two\"; consul = { a = 1; }; client = { servers = [\"b\"]; meta = { b = 2; }; };"));
    assert_succeeds(config_finish(config));
    assert_string_equal(config->name, "two");
    assert_string_equal(config->region, "r");
    assert_int_equal(config->client.servers.count, 2);
    assert_string_equal(string_map_get(&config->client.meta, "a"), "1");
    assert_string_equal(string_map_get(&config->client.meta, "b"), "2");
    assert_int_equal(config_plugin(config, "raw_exec")->enabled, SWITCH_ON);
    assert_int_equal(config->warnings.count, 1);
    assert_string_equal(config->warnings.items[0], "1.hcl:1:27: \"consul\" has no effect: orch uses no Consul agent");
}

static void addresses_follow_from_each_other(void **state)
{
    (void)state;
    AUTO_CONFIG AgentConfig *dev = config_new(true);
    assert_succeeds(config_finish(dev));
    assert_string_equal(dev->raft.advertise, "127.0.0.1:4648");
    assert_string_equal(dev->client.servers.items[0], "127.0.0.1:4647");

    AUTO_CONFIG AgentConfig *config = config_new(false);
    assert_succeeds(add(config, "a.hcl",
                        "bind_addr = \"0.0.0.0\" advertise { rpc = \"a:1\" serf = \"fd00::1\" }\n"
                        "addresses { http = \"{{ GetAllInterfaces | include \\\"network\\\" `127.0.0.0/24` | attr "
                        "\\\"address\\\" }}\" }"));
    assert_succeeds(config_finish(config));
    assert_string_equal(config->http.advertise, "127.0.0.1:4646");
    assert_string_equal(config->rpc.host, "0.0.0.0");
    assert_string_equal(config->rpc.advertise, "a:1");
    assert_string_equal(config->raft.advertise, "[fd00::1]:4648");
}

static void a_mistake_has_its_place_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"a.hcl", "client {\n  enabeld = true\n}",
         "a.hcl:2:3: unknown key \"client.enabeld\"; did you mean \"enabled\"?"},
        {"a.hcl", "node_class = \"a\"", "it belongs in the block client"},
        {"a.hcl", "```hcl\n", "a Markdown code fence"},
        {"a.json", "// note\n{\"naem\": 1}", "a.json:2:2: unknown key"},
        {"a.hcl", "client = true", "\"client\" is a block"},
        {"a.hcl", "server { heartbeat_grace = 30 }",
         "a.hcl:1:28: \"server.heartbeat_grace\": \"30\" is not a duration"},
        {"a.hcl", "server { heartbeat_grace = 30s }", "needs quotes"},
        {"a.hcl", "ports { http = 65536 }", "must be from 0 to 65535, not 65536"},
        {"a.hcl", "log_level = \"loud\"", "\"loud\" is not one of"},
        {"a.hcl", "name = “a”", "a.hcl:1:8: this is the typographic quote"},
        {"a.hcl", "client { reserved { cores = \"3-1\" } }", "rising range"},
        {"a.hcl", "client { host_network \"n\" { cidr = \"10/8\" } }", "is not an address range"},
        {"a.hcl", "plugin \"../p\" {}", "a plugin's name"},
        {"a.hcl", "plugin \"p\" { level = 1 }", "go in a config block"},
        {"a.hcl", "tls { rpc_upgrade_mode = true }", "a.hcl:1:26: \"tls.rpc_upgrade_mode\" is refused"},
        {"a.json", "{\"ACL\": {\"enabled\": \"perhaps\"}}", "acl.enabled"},
        {"a.hcl", "client { memory_total_mb = 100 reserved { memory = 200 } }",
         "reserved.memory is 200, more than client.memory_total_mb of 100"},
        {"a.hcl", "bind_addr = \"{{ GetInterfaceIP \\\"absent0\\\" }}\"", "no address of this machine matches"},
        {"a.hcl", "client { servers = [\"provider=aws\"] }", "does not ask a cloud provider"},
        {"a.hcl", "tls { http = false }", "neither a server nor a client"},
        {"a.hcl", "server { enabled = true }", "data_dir is not set"},
        {"a.hcl", "data_dir = \"/d\" client { enabled = true }", "set client.servers"},
        /* What libconfig would pass over, misread or die of. */
        {"a.conf", "a = 1;\nports = { htpt = 1; };", "a.conf:2:11: unknown key \"ports.htpt\""},
        {"a.conf", "ports = { http = 4294967376; };",
         "a.conf:1:18: \"ports.http\" must be from 0 to 65535, not 4294967376"},
        {"a.conf", "plugins = { p = { config = { a = 9223372036854775808L; }; }; };", "too large for a 64-bit integer"},
        {"a.conf", "plugins = { p = { config = { mode = 0755; }; }; };", "a leading 0"},
        {"a.conf", "name = \"a\"; /* open\ntls = { http = true; };", "a.conf:1:13: this comment is never closed"},
        {"a.conf", "@include \"/\"", "give -config a folder"},
        {"a.conf", "name = \"a\"; name = \"b\";", "a.conf:1:13: duplicate setting name"},
        {"a.conf", "client {\n}", "a.conf:1:8: this is out of place"},
        {"A.CONF", "client = {", "the file ends inside"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(try_alone(cases[i][0], cases[i][1]), cases[i][2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_three_formats_mean_the_same),
        cmocka_unit_test(a_later_file_overrides_values_and_adds_to_maps_and_lists),
        cmocka_unit_test(addresses_follow_from_each_other),
        cmocka_unit_test(a_mistake_has_its_place_and_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
