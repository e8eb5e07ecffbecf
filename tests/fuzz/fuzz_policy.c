/* A policy is refused, or gives rules that survive the log, and that grant nothing in a namespace that is denied. */
#include "api/acl/policy.h"
#include "api/acl/rights.h"
#include "model/record/record_wire.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_RECORD Rights *rights = record_new(&rights_type);
    AclPolicy *policy = records_add_new(&rights->policies, &acl_policy_type);
    AUTO_ERROR Error *error = policy_parse((const char *)data, size, &policy->rules);
    if (error)
        return 0;
    AUTO_BUF Buf packed = {0};
    AUTO_RECORD AclPolicy *unpacked = NULL;
    record_pack(&packed, policy);
    error = record_unpack(&acl_policy_type, packed.data, packed.size, WIRE_STORED, &unpacked);
    assert(!error && record_equal(policy, unpacked));

    static const char denial[] = "namespace \"default\" { policy = \"deny\" }";
    AclPolicy *second = records_add_new(&rights->policies, &acl_policy_type);
    error = policy_parse(denial, strlen(denial), &second->rules);
    assert(!error && !rights_permit(rights, "read-job|submit-job|variables:read|management", "default", "a/b"));
    return 0;
}
