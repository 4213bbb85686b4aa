#include "ucx/config/uct_config.h"

#include <ucs/config/global_opts.h>

#include <array>
#include <span>

#include "base/status.h"
#include "base/text.h"
#include "ucx/config/library.h"
#include "ucx/config/variables.h"

namespace nccl_ucx::ucx {
namespace {

// A domain and an interface each take their own keys, and know nothing of the other's.
void apply(void* config, const Tuning& tuning, Applied* applied) {
  for (const Tuning::Entry& entry : tuning.entries) {
    takeComplaint();
    const std::string key = spelledFor(libraryMinorVersion(), entry.key);
    const ucs_status_t status = uct_config_modify(config, key.c_str(), entry.value.c_str());
    if (status == UCS_ERR_NO_ELEM) continue;
    if (entry.variable.empty()) {
      check(status, "cannot set UCX's " + entry.key + " to " + entry.value);
    } else if (status != UCS_OK) {
      throw Error(Status::InvalidUsage, formatted("%s=%.100s is not valid: %s", entry.variable.c_str(),
                                                  entry.value.c_str(), takeComplaint().c_str()));
    } else if (applied) {
      applied->insert(entry.variable);
    }
  }
}

void requireReadable(ucs_status_t status) {
  if (status == UCS_OK) return;
  throw Error(Status::InvalidUsage, "UCX refuses one of its UCX_* variables: " + takeComplaint());
}

}  // namespace

uct_component_h findComponent(std::string_view name) {
  uct_component_h* components = nullptr;
  unsigned count = 0;
  check(uct_query_components(&components, &count), "cannot list UCX's components");
  const Owned<uct_component_h, uct_release_component_list> owner(components);
  for (uct_component_h component : std::span(components, count)) {
    uct_component_attr_t attributes{};
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
    if (uct_component_query(component, &attributes) != UCS_OK || name != attributes.name) continue;
    // Asked apart from the name, because counting wakes the component's driver.
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    if (uct_component_query(component, &attributes) == UCS_OK && attributes.md_resource_count > 0)
      return component;
  }
  return nullptr;
}

DomainHandle openDomain(uct_component_h component, const std::string& name, const Tuning& tuning,
                        Applied* applied) {
  if (!component) return nullptr;
  uct_md_config_t* config = nullptr;
  requireReadable(uct_md_config_read(component, nullptr, nullptr, &config));
  const Owned<uct_md_config_t, uct_config_release> owner(config);
  apply(config, tuning, applied);
  uct_md_h domain = nullptr;
  return DomainHandle(uct_md_open(component, name.c_str(), config, &domain) == UCS_OK ? domain : nullptr);
}

InterfaceConfig makeInterfaceConfig(uct_md_h domain, const std::string& transport, const Tuning& tuning,
                                    Applied* applied) {
  uct_iface_config_t* raw = nullptr;
  requireReadable(uct_md_iface_config_read(domain, transport.c_str(), nullptr, nullptr, &raw));
  InterfaceConfig config(raw);
  apply(raw, tuning, applied);
  return config;
}

bool isProcessWide(const std::string& key) {
  std::array<char, 256> value{};
  return ucs_global_opts_get_value(key.c_str(), value.data(), value.size()) == UCS_OK;
}

}  // namespace nccl_ucx::ucx
