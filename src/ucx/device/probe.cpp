#include "ucx/device/probe.h"

#include <ucp/api/ucp_version.h>
#include <ucs/sys/topo/base/topo.h>

#include <algorithm>
#include <array>
#include <span>

#include "gpu/cuda.h"
#include "ucx/config/library.h"
#include "ucx/config/tuning_table.h"
#include "ucx/config/uct_config.h"
#include "ucx/config/variables.h"
#include "ucx/device/verbs.h"

namespace nccl_ucx::ucx {
namespace {

using Overrides = std::vector<Tuning::Entry>;

// A build against 1.13, which lacks the name, may meet a later UCX at run time.
constexpr uint64_t kRegistersDmaBuf = UCS_BIT(10);
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
static_assert(kRegistersDmaBuf == UCT_MD_FLAG_REG_DMABUF);
#endif

std::vector<Resource> resourcesOf(const DomainHandle& domain) {
  if (!domain) return {};
  uct_md_attr_t attributes{};
  check(uct_md_query(domain.get(), &attributes), "cannot query a UCX memory domain");
  const bool peerMemory = (attributes.cap.reg_mem_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
  const bool dmaBuf = (attributes.cap.flags & kRegistersDmaBuf) != 0;

  uct_tl_resource_desc_t* list = nullptr;
  unsigned count = 0;
  check(uct_md_query_tl_resources(domain.get(), &list, &count), "cannot list UCX's transports");
  const Owned<uct_tl_resource_desc_t, uct_release_tl_resource_list> owner(list);
  std::vector<Resource> resources;
  for (const uct_tl_resource_desc_t& each : std::span(list, count)) {
    if (each.dev_type != UCT_DEVICE_TYPE_NET) continue;
    auto found = std::ranges::find(resources, std::string(each.dev_name), &Resource::device);
    if (found == resources.end()) found = resources.insert(found, {each.dev_name, {}, peerMemory, dmaBuf});
    found->transports.emplace_back(each.tl_name);
  }
  return resources;
}

// Adds the user's settings of one kind, so that a domain opens here as it will for traffic.
Tuning withUsers(Overrides overrides, const Environment& environment, bool (*isOfKind)(std::string_view)) {
  for (const UserVariable& variable : userVariables(environment)) {
    const bool isRequired = std::ranges::count(kRequiredRules, variable.key, &TuningRule::key) > 0;
    if (isOfKind(variable.key) && !isRequired)
      overrides.push_back({variable.key, variable.value, variable.name});
  }
  return {std::move(overrides), {}};
}

}  // namespace

std::vector<Resource> UctProbe::rdmaPorts(const std::string& adapter) const {
  const Overrides ours{{"IB_REG_METHODS", "direct"}};
  return resourcesOf(openDomain(findComponent("ib"), adapter, withUsers(ours, environment_, isRdmaKey)));
}

// Whether UCX has Data Direct depends on its build. One that does adds the function to its topology.
std::string UctProbe::dataDirectFunction(const std::string& adapter) const {
  constexpr unsigned kFirstWithDataDirect = 20;
  if (libraryMinorVersion() < kFirstWithDataDirect) return {};
  std::string function = verbs::dataDirectFunction(adapter);
  for (unsigned known = 0; !function.empty() && known < ucs_topo_num_devices(); ++known) {
    std::array<char, 32> address{};
    if (function == ucs_topo_sys_device_bdf_name(known, address.data(), address.size())) return function;
  }
  return {};
}

std::vector<std::string> UctProbe::verbsAdapters() const {
  return verbs::adapters();
}

bool UctProbe::verbsCanOpen(const std::string& adapter) const {
  return verbs::canOpen(adapter);
}

bool UctProbe::isBuiltWithCuda() const {
  return gpu::isBuiltIn();
}

bool UctProbe::hasGpu() const {
  return gpu::isPresent();
}

bool UctProbe::exportsDmaBuf() const {
  return gpu::exportsDmaBuf();
}

}  // namespace nccl_ucx::ucx
