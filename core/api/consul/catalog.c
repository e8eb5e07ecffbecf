/* Consul's routes for the catalog, for health and for the agent. */
#include "api/consul/changes.h"
#include "api/consul/consul.h"
#include "api/consul/entry_list.h"
#include "client/client.h"

/* Readers choose what to ask by it. It is the oldest release whose answers these are. */
#define CONSUL_VERSION "1.7.3"

static Error *list(Request *request, CatalogPart part, const EntryQuery *query)
{
    return catalog_waits(request, part, query->service ?: query->node) ? NULL : entry_list_start(request, query);
}

static Error *list_datacenters(Request *request)
{
    AUTO_STRINGS Strings names = catalog_datacenters(request);
    json_begin_array(&request->json);
    VEC_EACH (name, &names)
        json_write_string(&request->json, name);
    json_end_array(&request->json);
    return request_reply_json(request);
}

static Error *list_nodes(Request *request)
{
    return list(request, CATALOG_NODES, &(EntryQuery){&consul_node_type, .has_nodes = true});
}

static Error *list_names(Request *request)
{
    return list(request, CATALOG_NAMES, &(EntryQuery){&consul_catalog_view, ENTRIES_AS_NAMES, .has_instances = true});
}

static Error *list_of_service(Request *request, const Type *view)
{
    return list(request, CATALOG_SERVICE, &(EntryQuery){view, .has_instances = true, .service = request->argument});
}

static Error *service_instances(Request *request)
{
    return list_of_service(request, &consul_catalog_view);
}

static Error *service_health(Request *request)
{
    return list_of_service(request, &consul_health_view);
}

static Error *service_checks(Request *request)
{
    return list_of_service(request, &consul_check_type);
}

static Error *node_services(Request *request)
{
    return list(request, CATALOG_NODE,
                &(EntryQuery){&consul_service_type, ENTRIES_OF_NODE, .has_instances = true, .node = request->argument});
}

static Error *node_checks(Request *request)
{
    return list(request, CATALOG_NODE,
                &(EntryQuery){&consul_check_type, .has_nodes = true, .has_instances = true, .node = request->argument});
}

static Error *checks_by_status(Request *request)
{
    const char *status = text_equal(request->argument, "any") ? NULL : request->argument;
    return list(request, CATALOG_HEALTH,
                &(EntryQuery){&consul_check_type, .has_nodes = true, .has_instances = true, .status = status});
}

static Error *list_of_agent(Request *request, const Type *view)
{
    const char *name = text_or(exchange_query(request->exchange, "node"), request->config->name);
    return list(request, CATALOG_NODE, &(EntryQuery){view, ENTRIES_BY_ID, .has_instances = true, .node = name});
}

static Error *agent_services(Request *request)
{
    return list_of_agent(request, &consul_service_type);
}

static Error *agent_checks(Request *request)
{
    return list_of_agent(request, &consul_check_type);
}

static Error *agent_self(Request *request)
{
    const AgentConfig *config = request->config;
    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_object(json, "Config");
    json_put_string(json, "Datacenter", config->datacenter);
    json_put_string(json, "NodeName", config->name);
    json_put_string(json, "NodeID", request->client ? ID_TEXT(client_node_id(request->client)) : "");
    json_put_string(json, "Revision", "orch " ORCH_VERSION);
    json_put_bool(json, "Server", request->server);
    json_put_string(json, "Version", CONSUL_VERSION);
    json_end_object(json);
    json_put_object(json, "Member");
    json_put_string(json, "Name", config->name);
    json_put_string(json, "Addr", config->http.advertise_host);
    json_end_object(json);
    json_end_object(json);
    return request_reply_json(request);
}

const Route consul_catalog_routes[] = {
    {"GET", "/v1/consul/catalog/datacenters", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, list_datacenters},
    {"GET", "/v1/consul/catalog/services", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, list_names},
    {"GET", "/v1/consul/catalog/service/*", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, service_instances},
    {"GET", "/v1/consul/catalog/nodes", ON_SERVER, "read-job|read-services|node:read", ABOUT_CLUSTER, list_nodes},
    {"GET", "/v1/consul/catalog/node/*", ON_SERVER, "read-job|read-services|node:read", ABOUT_CLUSTER, node_services},
    {"GET", "/v1/consul/health/service/*", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, service_health},
    {"GET", "/v1/consul/health/checks/*", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, service_checks},
    {"GET", "/v1/consul/health/state/*", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, checks_by_status},
    {"GET", "/v1/consul/health/node/*", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, node_checks},
    {"GET", "/v1/consul/agent/services", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, agent_services},
    {"GET", "/v1/consul/agent/checks", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, agent_checks},
    {"GET", "/v1/consul/agent/self", ON_AGENT, "read-job|read-services", ABOUT_NAMESPACE, agent_self},
    {0},
};
