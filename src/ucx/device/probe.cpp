#include "ucx/device/probe.h"

#include <ucp/api/ucp_version.h>
#include <ucs/sys/topo/base/topo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/status.h"
#include "base/text.h"
#include "ucx/config/library.h"
#include "ucx/config/tuning_table.h"
#include "ucx/config/uct_config.h"
#include "ucx/config/variables.h"
#include "ucx/device/dma_buf.h"
#include "ucx/device/verbs.h"

namespace nccl_ucx::ucx {
namespace {

// A build against 1.13, which lacks the name, may meet a later UCX at run time.
constexpr uint64_t kRegistersDmaBuf = UCS_BIT(10);
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
static_assert(kRegistersDmaBuf == UCT_MD_FLAG_REG_DMABUF);
#endif

// Before 1.18 UCX overlooks these, as NCCL does not. It registers the memory all the same.
bool hasOverlookedPeerMemory(const Environment& environment) {
  const std::optional<UserVariable> wish = userVariable(environment, "IB_GPU_DIRECT_RDMA");
  return (!wish || parseFlag(wish->value).value_or(true)) &&
         (access("/sys/module/nvidia_peermem/version", F_OK) == 0 ||
          access("/sys/module/nv_peer_mem/version", F_OK) == 0);
}

std::vector<Resource> resourcesOf(const DomainHandle& domain, const Environment& environment) {
  if (!domain) return {};
  uct_md_attr_t attributes{};
  check(uct_md_query(domain.get(), &attributes), "cannot query a UCX memory domain");
  const bool isAmd = gpu::runtime().vendor() == gpu::Vendor::Amd;
  const ucs_memory_type_t gpuMemory = isAmd ? UCS_MEMORY_TYPE_ROCM : UCS_MEMORY_TYPE_CUDA;
  const bool peerMemory = (attributes.cap.reg_mem_types & UCS_BIT(gpuMemory)) != 0 ||
                          (!isAmd && hasOverlookedPeerMemory(environment));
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

// With the user's settings, so that it opens here as it will for traffic.
DomainHandle openAdapter(const std::string& adapter, const Environment& environment) {
  if (std::ranges::count(domainsOf(findComponent("ib")), adapter) == 0) return nullptr;
  Tuning tuning{{{"IB_REG_METHODS", "direct"}}, {}};
  for (const UserVariable& variable : userVariables(environment)) {
    if (isRdmaKey(variable.key) && std::ranges::count(kRequiredRules, variable.key, &TuningRule::key) == 0)
      tuning.entries.push_back({variable.key, variable.value, variable.name});
  }
  return openDomain(findComponent("ib"), adapter, tuning);
}

// Registers by DMA-BUF or by address, and lets go at once. Returns why that failed, or nothing.
std::string registrationError(uct_md_h domain, void* address, size_t size, bool byDmaBuf) try {
  constexpr unsigned kFlags = UCT_MD_MEM_ACCESS_RMA | UCT_MD_MEM_FLAG_HIDE_ERRORS;
  uct_mem_h memory = nullptr;
  const gpu::DmaBuf exported = byDmaBuf ? gpu::runtime().exportDmaBuf(address, size, false) : gpu::DmaBuf{};
  const ucs_status_t status =
      byDmaBuf ? registerDmaBuf(domain, address, size, kFlags, exported.file.get(), exported.offset, &memory)
               : uct_md_mem_reg(domain, address, size, kFlags, &memory);
  check(status, "the NIC refuses it");
  uct_md_mem_dereg(domain, memory);
  return {};
} catch (const Error& error) {
  return error.what();
}

}  // namespace

std::vector<Resource> UctProbe::rdmaPorts(const std::string& adapter) const {
  return resourcesOf(openAdapter(adapter, environment_), environment_);
}

// Whether UCX has Data Direct depends on its build. One that does adds the function to its topology.
std::string UctProbe::dataDirectFunction(const std::string& adapter) const {
  constexpr unsigned kFirstWithDataDirect = 20;
  if (libraryMinorVersion() < kFirstWithDataDirect || gpuVendor() != gpu::Vendor::Nvidia) return {};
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

std::optional<GpuTrial> UctProbe::tryGpuMemory(const std::string& adapter, bool withDmaBuf) const {
  constexpr size_t kSize = 2 << 20;  // a driver may treat less as part of a larger block
  const std::shared_ptr<void> memory = gpu::runtime().allocateForTrial(kSize);
  if (!memory) return {};
  const DomainHandle domain = openAdapter(adapter, environment_);
  if (!domain) throw Error(Status::System, withComplaint("cannot start UCX on " + adapter));
  return GpuTrial{registrationError(domain.get(), memory.get(), kSize, false),
                  withDmaBuf ? registrationError(domain.get(), memory.get(), kSize, true) : "not tried"};
}

}  // namespace nccl_ucx::ucx
