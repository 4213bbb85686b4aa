#include "ucx/probe.h"

#include <uct/api/uct.h>

#include <algorithm>
#include <span>

#include "ucx/handle.h"
#include "ucx/library.h"
#include "ucx/tuning.h"
#include "ucx/variables.h"

namespace nccl_ucx::ucx {
namespace {

using DomainHandle = Handle<uct_md, uct_md_close>;
using Overrides = std::vector<Tuning::Entry>;

// A build against 1.13, which lacks the name, may meet a later UCX at run time.
constexpr uint64_t kRegistersDmaBuf = UCS_BIT(10);
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
static_assert(kRegistersDmaBuf == UCT_MD_FLAG_REG_DMABUF);
#endif

// Null if this UCX lacks it, or if it has no device.
uct_component_h findComponent(std::string_view name) {
  uct_component_h* components = nullptr;
  unsigned count = 0;
  check(uct_query_components(&components, &count), "cannot list UCX's components");
  const Handle<uct_component_h, uct_release_component_list> owner(components);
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

// Null if it does not open.
DomainHandle openDomain(std::string_view componentName, const std::string& name, const Overrides& overrides) {
  uct_component_h component = findComponent(componentName);
  if (!component) return nullptr;
  uct_md_config_t* config = nullptr;
  check(uct_md_config_read(component, nullptr, nullptr, &config), "cannot read UCX's settings for " + name);
  const Handle<uct_md_config_t, uct_config_release> owner(config);
  for (const Tuning::Entry& entry : overrides) {
    // A key that this UCX or this domain lacks changes nothing.
    uct_config_modify(config, spelledFor(libraryMinorVersion(), entry.key).c_str(), entry.value.c_str());
  }
  uct_md_h domain = nullptr;
  return DomainHandle(uct_md_open(component, name.c_str(), config, &domain) == UCS_OK ? domain : nullptr);
}

std::vector<Resource> resourcesOf(const DomainHandle& domain) {
  if (!domain) return {};
  uct_md_attr_t attributes{};
  check(uct_md_query(domain.get(), &attributes), "cannot query a UCX memory domain");
  const bool peerMemory = (attributes.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
  const bool dmaBuf = (attributes.cap.flags & kRegistersDmaBuf) != 0;

  uct_tl_resource_desc_t* list = nullptr;
  unsigned count = 0;
  check(uct_md_query_tl_resources(domain.get(), &list, &count), "cannot list UCX's transports");
  const Handle<uct_tl_resource_desc_t, uct_release_tl_resource_list> owner(list);
  std::vector<Resource> resources;
  for (const uct_tl_resource_desc_t& each : std::span(list, count)) {
    if (each.dev_type != UCT_DEVICE_TYPE_NET) continue;
    auto found = std::ranges::find(resources, std::string(each.dev_name), &Resource::device);
    if (found == resources.end()) found = resources.insert(found, {each.dev_name, {}, peerMemory, dmaBuf});
    found->transports.emplace_back(each.tl_name);
  }
  return resources;
}

// Adds the user's settings of one kind, so that a domain opens here as it will in a context.
Overrides withUsers(Overrides overrides, const Environment& environment, bool (*isOfKind)(std::string_view)) {
  for (const UserVariable& variable : userVariables(environment)) {
    if (isOfKind(variable.key)) overrides.push_back({variable.key, variable.value});
  }
  return overrides;
}

}  // namespace

unsigned UctProbe::minorVersion() const {
  return libraryMinorVersion();
}

std::vector<Resource> UctProbe::tcpInterfaces(SocketFamily family) const {
  Overrides overrides = withUsers({{"TCP_BRIDGE_ENABLE", "y"}}, environment_, isTcpKey);
  constexpr const char* kFamilies[] = {"inet,inet6", "inet", "inet6"};
  overrides.push_back({"TCP_AF_PRIO", kFamilies[static_cast<int>(family)]});
  return resourcesOf(openDomain("tcp", "tcp", overrides));
}

std::vector<Resource> UctProbe::rdmaPorts(const std::string& adapter) const {
  return resourcesOf(
      openDomain("ib", adapter, withUsers({{"IB_REG_METHODS", "direct"}}, environment_, isRdmaKey)));
}

bool UctProbe::copiesGpuMemory() const {
  return findComponent("cuda_cpy") != nullptr;
}

// UCX does not tell, but with "yes" the domain opens only if it can.
bool UctProbe::exportsDmaBuf() const {
  return openDomain("cuda_cpy", "cuda_cpy", {{"CUDA_COPY_DMABUF", "yes"}}) != nullptr;
}

}  // namespace nccl_ucx::ucx
