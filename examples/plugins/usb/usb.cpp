// A fingerprinter in C++ that offers USB devices by their vendor and product. A task takes one with:
//
//     resources { device "1a86/usb/7523" { count = 1 } }
//
// It then finds the port, such as 1-1.4, in ORCH_DEVICES_usb.
//
// The ABI is plain C, so nothing of C++, exceptions included, may cross it.
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include <orch/fingerprint.h>

namespace
{

const OrchField folder_field = {
    .size = sizeof(OrchField),
    .name = "folder",
    .type = ORCH_FIELD_STRING,
    .fallback = "/sys/bus/usb/devices",
    .help = "Where the kernel lists the devices.",
};
const OrchField *const settings_schema[] = {&folder_field, nullptr};

std::string first_word(const std::filesystem::path &file)
{
    std::string word;
    std::ifstream(file) >> word;
    return word;
}

// Maps each port to the resource that is plugged into it.
std::map<std::string, std::string> find_devices(const std::filesystem::path &folder)
{
    const std::string hub_class = "09";
    std::map<std::string, std::string> found;
    if (!std::filesystem::exists(folder)) // a host without USB
        return found;
    for (const std::filesystem::path &device : std::filesystem::directory_iterator(folder)) {
        std::string vendor = first_word(device / "idVendor"), product = first_word(device / "idProduct");
        if (!vendor.empty() && !product.empty() && first_word(device / "bDeviceClass") != hub_class)
            found[device.filename()] = vendor + "/usb/" + product;
    }
    return found;
}

bool create(const OrchHost *, OrchCall *, const OrchValue *settings, void **self) noexcept
{
    *self = const_cast<char *>(orch_get_string(settings, "folder"));
    return true;
}

bool probe(void *self, OrchCall *call, OrchFacts *facts) noexcept
{
    const char *folder = static_cast<const char *>(self);
    try {
        for (const auto &[port, resource] : find_devices(folder)) {
            const OrchUnit unit = {
                .size = sizeof unit, .resource = resource.c_str(), .id = port.c_str(), .source = folder};
            facts->unit(facts, &unit);
        }
        return true;
    } catch (const std::exception &error) {
        return orch_fail_for_now(call, ORCH_FAILED, "%s", error.what());
    }
}

const void *find_interface(const char *id) noexcept
{
    static const OrchFingerprint fingerprint = {.size = sizeof fingerprint, .probe = probe};
    return std::string_view(id) == ORCH_FINGERPRINT ? &fingerprint : nullptr;
}

} // namespace

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "usb",
    .version = "1.0.0",
    .summary = "Offers USB devices as countable resources.",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
