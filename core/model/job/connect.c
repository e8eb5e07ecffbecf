/* The field tables of a service's connect block, which orch reads and prints but does not run. */
#include "model/job/job.h"

typedef struct {
    Record record;
    char *name, *address;
    int64_t port;
} BindAddress;

typedef struct {
    Record record;
    int64_t connect_timeout_ns;
    bool bind_tagged_addresses, no_default_bind;
    VEC(BindAddress *) bind_addresses;
    char *dns_discovery_type;
    Value *config;
} GatewayProxy;

typedef struct {
    Record record;
    char *cluster_name, *cert_resource;
} SecretDiscovery;

typedef struct {
    Record record;
    bool enabled;
    char *min_version, *max_version;
    Strings cipher_suites;
    SecretDiscovery *sds;
} GatewayTls;

typedef struct {
    Record record;
    StringMap add, set;
    Strings remove;
} HeaderChanges;

typedef struct {
    Record record;
    char *name;
    Strings hosts;
    GatewayTls *tls;
    HeaderChanges *request_headers, *response_headers;
    int64_t max_connections, max_pending_requests, max_concurrent_requests;
} IngressService;

typedef struct {
    Record record;
    int64_t port;
    char *protocol;
    VEC(IngressService *) services;
} IngressListener;

typedef struct {
    Record record;
    GatewayTls *tls;
    VEC(IngressListener *) listeners;
} Ingress;

typedef struct {
    Record record;
    char *name, *ca_file, *cert_file, *key_file, *sni;
} LinkedService;

typedef struct {
    Record record;
    VEC(LinkedService *) services;
} Terminating;

typedef struct {
    Record record;
} Mesh;

typedef struct {
    Record record;
    GatewayProxy *proxy;
    Ingress *ingress;
    Terminating *terminating;
    Mesh *mesh;
} Gateway;

typedef struct {
    Record record;
    char *path, *protocol, *listener_port;
    int64_t local_path_port;
} ExposedPath;

typedef struct {
    Record record;
    VEC(ExposedPath *) paths;
} Expose;

typedef struct {
    Record record;
    char *mode;
} MeshGateway;

typedef struct {
    Record record;
    char *name, *namespace_name, *peer, *partition, *type, *datacenter, *address, *socket_path, *socket_mode;
    int64_t port;
    MeshGateway *mesh_gateway;
    Value *config;
} Upstream;

typedef struct {
    Record record;
    char *uid;
    int64_t outbound_port;
    Strings exclude_inbound_ports, exclude_outbound_cidrs, exclude_uids;
    Ints exclude_outbound_ports;
    bool no_dns;
} TransparentProxy;

typedef struct {
    Record record;
    char *address;
    int64_t port;
    Expose *expose;
    VEC(Upstream *) upstreams;
    TransparentProxy *transparent;
    Value *config;
} SidecarProxy;

typedef struct {
    Record record;
    Strings tags;
    char *port;
    SidecarProxy *proxy;
    bool disable_default_tcp_check;
    StringMap meta;
} SidecarService;

typedef struct {
    Record record;
    char *name, *driver, *user, *kill_signal;
    Value *config;
    StringMap env, meta;
    Resources *resources;
    int64_t kill_timeout_ns, shutdown_delay_ns;
    LogSettings *logs;
    VEC(VolumeMount *) volume_mounts;
    VEC(Identity *) identities;
} SidecarTask;

struct Connect {
    Record record;
    bool native;
    Gateway *gateway;
    SidecarService *sidecar_service;
    SidecarTask *sidecar_task;
};

/* clang-format off */
static const Type bind_address_type = TYPE(BindAddress,
    FIELD(BindAddress, name, STRING, 1, "Name", .flags = FIELD_LABEL),
    FIELD(BindAddress, address, STRING, 2, "Address", .file = "address"),
    FIELD(BindAddress, port, INT, 3, "Port", .file = "port"));

static const Type gateway_proxy_type = TYPE(GatewayProxy,
    FIELD(GatewayProxy, connect_timeout_ns, DURATION, 1, "ConnectTimeout", .file = "connect_timeout", .flags = FIELD_OPTIONAL),
    FIELD(GatewayProxy, bind_tagged_addresses, BOOL, 2, "EnvoyGatewayBindTaggedAddresses", .file = "envoy_gateway_bind_tagged_addresses"),
    FIELD(GatewayProxy, bind_addresses, MAP, 3, "EnvoyGatewayBindAddresses", .file = "envoy_gateway_bind_addresses", .type = &bind_address_type),
    FIELD(GatewayProxy, no_default_bind, BOOL, 4, "EnvoyGatewayNoDefaultBind", .file = "envoy_gateway_no_default_bind"),
    FIELD(GatewayProxy, dns_discovery_type, STRING, 5, "EnvoyDNSDiscoveryType", .file = "envoy_dns_discovery_type"),
    FIELD(GatewayProxy, config, VALUE, 6, "Config", .file = "config"));

static const Type secret_discovery_type = TYPE(SecretDiscovery,
    FIELD(SecretDiscovery, cluster_name, STRING, 1, "ClusterName", .file = "cluster_name"),
    FIELD(SecretDiscovery, cert_resource, STRING, 2, "CertResource", .file = "cert_resource"));

static const Type gateway_tls_type = TYPE(GatewayTls,
    FIELD(GatewayTls, enabled, BOOL, 1, "Enabled", .file = "enabled"),
    FIELD(GatewayTls, min_version, STRING, 2, "TLSMinVersion", .file = "tls_min_version"),
    FIELD(GatewayTls, max_version, STRING, 3, "TLSMaxVersion", .file = "tls_max_version"),
    FIELD(GatewayTls, cipher_suites, STRINGS, 4, "CipherSuites", .file = "cipher_suites"),
    FIELD(GatewayTls, sds, RECORD, 5, "SDS", .file = "sds", .type = &secret_discovery_type));

static const Type header_changes_type = TYPE(HeaderChanges,
    FIELD(HeaderChanges, add, STRING_MAP, 1, "Add", .file = "add"),
    FIELD(HeaderChanges, set, STRING_MAP, 2, "Set", .file = "set"),
    FIELD(HeaderChanges, remove, STRINGS, 3, "Remove", .file = "remove"));

static const Type ingress_service_type = TYPE(IngressService,
    FIELD(IngressService, name, STRING, 1, "Name", .file = "name"),
    FIELD(IngressService, hosts, STRINGS, 2, "Hosts", .file = "hosts"),
    FIELD(IngressService, tls, RECORD, 3, "TLS", .file = "tls", .type = &gateway_tls_type),
    FIELD(IngressService, request_headers, RECORD, 4, "RequestHeaders", .file = "request_headers", .type = &header_changes_type),
    FIELD(IngressService, response_headers, RECORD, 5, "ResponseHeaders", .file = "response_headers", .type = &header_changes_type),
    FIELD(IngressService, max_connections, INT, 6, "MaxConnections", .file = "max_connections", .flags = FIELD_OPTIONAL),
    FIELD(IngressService, max_pending_requests, INT, 7, "MaxPendingRequests", .file = "max_pending_requests", .flags = FIELD_OPTIONAL),
    FIELD(IngressService, max_concurrent_requests, INT, 8, "MaxConcurrentRequests", .file = "max_concurrent_requests", .flags = FIELD_OPTIONAL));

static const Type ingress_listener_type = TYPE(IngressListener,
    FIELD(IngressListener, port, INT, 1, "Port", .file = "port"),
    FIELD(IngressListener, protocol, STRING, 2, "Protocol", .file = "protocol"),
    FIELD(IngressListener, services, LIST, 3, "Services", .file = "service", .type = &ingress_service_type));

static const Type ingress_type = TYPE(Ingress,
    FIELD(Ingress, tls, RECORD, 1, "TLS", .file = "tls", .type = &gateway_tls_type),
    FIELD(Ingress, listeners, LIST, 2, "Listeners", .file = "listener", .type = &ingress_listener_type));

static const Type linked_service_type = TYPE(LinkedService,
    FIELD(LinkedService, name, STRING, 1, "Name", .file = "name"),
    FIELD(LinkedService, ca_file, STRING, 2, "CAFile", .file = "ca_file"),
    FIELD(LinkedService, cert_file, STRING, 3, "CertFile", .file = "cert_file"),
    FIELD(LinkedService, key_file, STRING, 4, "KeyFile", .file = "key_file"),
    FIELD(LinkedService, sni, STRING, 5, "SNI", .file = "sni"));

static const Type terminating_type = TYPE(Terminating,
    FIELD(Terminating, services, LIST, 1, "Services", .file = "service", .type = &linked_service_type));

static const Type mesh_type = TYPE(Mesh, COMPUTED(NULL, NULL));

static const Type gateway_type = TYPE(Gateway,
    FIELD(Gateway, proxy, RECORD, 1, "Proxy", .file = "proxy", .type = &gateway_proxy_type),
    FIELD(Gateway, ingress, RECORD, 2, "Ingress", .file = "ingress", .type = &ingress_type),
    FIELD(Gateway, terminating, RECORD, 3, "Terminating", .file = "terminating", .type = &terminating_type),
    FIELD(Gateway, mesh, RECORD, 4, "Mesh", .file = "mesh", .type = &mesh_type));

static const Type exposed_path_type = TYPE(ExposedPath,
    FIELD(ExposedPath, path, STRING, 1, "Path", .file = "path"),
    FIELD(ExposedPath, protocol, STRING, 2, "Protocol", .file = "protocol"),
    FIELD(ExposedPath, local_path_port, INT, 3, "LocalPathPort", .file = "local_path_port"),
    FIELD(ExposedPath, listener_port, STRING, 4, "ListenerPort", .file = "listener_port"));

static const Type expose_type = TYPE(Expose,
    FIELD(Expose, paths, LIST, 1, "Paths", .file = "path", .type = &exposed_path_type));

static const Type mesh_gateway_type = TYPE(MeshGateway,
    FIELD(MeshGateway, mode, STRING, 1, "Mode", .file = "mode"));

static const Type upstream_type = TYPE(Upstream,
    FIELD(Upstream, name, STRING, 1, "DestinationName", .file = "destination_name"),
    FIELD(Upstream, namespace_name, STRING, 2, "DestinationNamespace", .file = "destination_namespace"),
    FIELD(Upstream, peer, STRING, 3, "DestinationPeer", .file = "destination_peer"),
    FIELD(Upstream, partition, STRING, 4, "DestinationPartition", .file = "destination_partition"),
    FIELD(Upstream, type, STRING, 5, "DestinationType", .file = "destination_type"),
    FIELD(Upstream, port, INT, 6, "LocalBindPort", .file = "local_bind_port"),
    FIELD(Upstream, datacenter, STRING, 7, "Datacenter", .file = "datacenter"),
    FIELD(Upstream, address, STRING, 8, "LocalBindAddress", .file = "local_bind_address"),
    FIELD(Upstream, socket_path, STRING, 9, "LocalBindSocketPath", .file = "local_bind_socket_path"),
    FIELD(Upstream, socket_mode, STRING, 10, "LocalBindSocketMode", .file = "local_bind_socket_mode"),
    FIELD(Upstream, mesh_gateway, RECORD, 11, "MeshGateway", .file = "mesh_gateway", .type = &mesh_gateway_type),
    FIELD(Upstream, config, VALUE, 12, "Config", .file = "config"));

static const Type transparent_proxy_type = TYPE(TransparentProxy,
    FIELD(TransparentProxy, uid, STRING, 1, "UID", .file = "uid"),
    FIELD(TransparentProxy, outbound_port, INT, 2, "OutboundPort", .file = "outbound_port"),
    FIELD(TransparentProxy, exclude_inbound_ports, STRINGS, 3, "ExcludeInboundPorts", .file = "exclude_inbound_ports"),
    FIELD(TransparentProxy, exclude_outbound_ports, INTS, 4, "ExcludeOutboundPorts", .file = "exclude_outbound_ports"),
    FIELD(TransparentProxy, exclude_outbound_cidrs, STRINGS, 5, "ExcludeOutboundCIDRs", .file = "exclude_outbound_cidrs"),
    FIELD(TransparentProxy, exclude_uids, STRINGS, 6, "ExcludeUIDs", .file = "exclude_uids"),
    FIELD(TransparentProxy, no_dns, BOOL, 7, "NoDNS", .file = "no_dns"));

static const Type sidecar_proxy_type = TYPE(SidecarProxy,
    FIELD(SidecarProxy, address, STRING, 1, "LocalServiceAddress", .file = "local_service_address"),
    FIELD(SidecarProxy, port, INT, 2, "LocalServicePort", .file = "local_service_port"),
    FIELD(SidecarProxy, expose, RECORD, 3, "Expose", .file = "expose", .type = &expose_type),
    FIELD(SidecarProxy, upstreams, LIST, 4, "Upstreams", .file = "upstreams", .type = &upstream_type),
    FIELD(SidecarProxy, transparent, RECORD, 5, "TransparentProxy", .file = "transparent_proxy", .type = &transparent_proxy_type),
    FIELD(SidecarProxy, config, VALUE, 6, "Config", .file = "config"));

static const Type sidecar_service_type = TYPE(SidecarService,
    FIELD(SidecarService, tags, STRINGS, 1, "Tags", .file = "tags"),
    FIELD(SidecarService, port, STRING, 2, "Port", .file = "port"),
    FIELD(SidecarService, proxy, RECORD, 3, "Proxy", .file = "proxy", .type = &sidecar_proxy_type),
    FIELD(SidecarService, disable_default_tcp_check, BOOL, 4, "DisableDefaultTCPCheck", .file = "disable_default_tcp_check"),
    FIELD(SidecarService, meta, STRING_MAP, 5, "Meta", .file = "meta"));

static const Type sidecar_task_type = TYPE(SidecarTask,
    FIELD(SidecarTask, name, STRING, 1, "Name", .file = "name"),
    FIELD(SidecarTask, driver, STRING, 2, "Driver", .file = "driver"),
    FIELD(SidecarTask, user, STRING, 3, "User", .file = "user"),
    FIELD(SidecarTask, config, VALUE, 4, "Config", .file = "config"),
    FIELD(SidecarTask, env, STRING_MAP, 5, "Env", .file = "env"),
    FIELD(SidecarTask, resources, RECORD, 6, "Resources", .file = "resources", .type = &resources_type),
    FIELD(SidecarTask, meta, STRING_MAP, 7, "Meta", .file = "meta"),
    FIELD(SidecarTask, kill_timeout_ns, DURATION, 8, "KillTimeout", .file = "kill_timeout", .flags = FIELD_OPTIONAL),
    FIELD(SidecarTask, logs, RECORD, 9, "LogConfig", .file = "logs", .type = &log_settings_type),
    FIELD(SidecarTask, shutdown_delay_ns, DURATION, 10, "ShutdownDelay", .file = "shutdown_delay", .flags = FIELD_OPTIONAL),
    FIELD(SidecarTask, kill_signal, STRING, 11, "KillSignal", .file = "kill_signal"),
    FIELD(SidecarTask, volume_mounts, LIST, 12, "VolumeMounts", .file = "volume_mount", .type = &volume_mount_type),
    FIELD(SidecarTask, identities, LIST, 13, "Identities", .file = "identity", .type = &identity_type));

const Type connect_type = TYPE(Connect,
    FIELD(Connect, native, BOOL, 1, "Native", .file = "native"),
    FIELD(Connect, gateway, RECORD, 2, "Gateway", .file = "gateway", .type = &gateway_type),
    FIELD(Connect, sidecar_service, RECORD, 3, "SidecarService", .file = "sidecar_service", .type = &sidecar_service_type),
    FIELD(Connect, sidecar_task, RECORD, 4, "SidecarTask", .file = "sidecar_task", .type = &sidecar_task_type));
/* clang-format on */
