#include "ucx/device/gpu_access.h"

#include "base/findings.h"
#include "base/log.h"
#include "base/protocols.h"
#include "base/status.h"
#include "base/text.h"
#include "ucx/config/variables.h"

namespace nccl_ucx::ucx {

void GpuAccessChoice::decide(Device& device, const Resource& resource) {
  const Verdict verdict = judge(device, resource);
  devices_[verdict].push_back(device.name);
  device.gpu = verdict.access;
  device.takesDmaBuf = verdict.takesDmaBuf;
  device.gpuVendor = ucx_.gpuVendor();
}

GpuAccessChoice::Verdict GpuAccessChoice::judge(const Device& device, const Resource& resource) {
  using enum GpuAccess;
  if (settings_.gpuMemory == GpuMemory::Off) return {None, "NCCL_NET_UCX_GPU_MEMORY=off"};
  if (settings_.gpuMemory == GpuMemory::Staged) {
    checkStaging();
    return {Staged, "NCCL_NET_UCX_GPU_MEMORY=staged, so the plugin copies GPU buffers"};
  }
  if (!device.rdma) return {None, "TCP cannot reach GPU memory, so NCCL copies through the host"};
  if (!ucx_.isBuiltForGpu()) return {None, "this plugin was built without cuda.h"};
  if (!device.canPut) return {None, device.transport + " has no RDMA write, so GPUDirect needs rc or dc"};
  return judgeGpuDirect(device, resource);
}

GpuAccessChoice::Verdict GpuAccessChoice::judgeGpuDirect(const Device& device, const Resource& resource) {
  using enum GpuAccess;
  // Each of these two is empty while that way is open.
  std::string noPeerMemory;
  if (!resource.peerMemory) {
    noPeerMemory = isAmd() ? "UCX finds no /dev/kfd, or has UCX_IB_GPU_DIRECT_RDMA=no"
                           : "UCX finds no peer memory module (nvidia_peermem)";
  }
  std::string noDmaBuf;
  if (!resource.dmaBuf) noDmaBuf = "the NIC's driver, or a UCX before 1.14, cannot register a DMA-BUF";
  if (!settings_.dmaBufEnabled) noDmaBuf = "NCCL_DMABUF_ENABLE=0 rules out DMA-BUF";

  // UCX claims peer memory on every host with an AMD GPU, and RCCL ends the job if a claim proves false.
  std::optional<GpuTrial> trial;
  try {
    if (noPeerMemory.empty() || noDmaBuf.empty())
      trial = ucx_.tryGpuMemory(device.domain(), noDmaBuf.empty());
  } catch (const Error& error) {
    return {None, error.what()};
  }
  if (trial && noPeerMemory.empty() && !trial->peerMemoryError.empty())
    noPeerMemory = "a trial of peer memory failed (" + trial->peerMemoryError + ")";
  if (trial && noDmaBuf.empty() && !trial->dmaBufError.empty())
    noDmaBuf = "a trial of DMA-BUF failed (" + trial->dmaBufError + ")";

  // NCCL asks the GPU's driver itself before it passes a descriptor.
  if (noPeerMemory.empty()) return {PeerMemory, "peer memory", noDmaBuf.empty()};
  if (noDmaBuf.empty()) {
    if (!exportsDmaBuf_) exportsDmaBuf_ = ucx_.exportsDmaBuf();
    if (*exportsDmaBuf_) return {DmaBuf, "DMA-BUF", true};
    noDmaBuf = "the GPU or its driver cannot export a DMA-BUF";
  }
  return {None, noPeerMemory + ", and " + noDmaBuf};
}

std::string GpuAccessChoice::withoutGpuDirect() const {
  std::vector<std::string> groups;
  for (const auto& [verdict, names] : devices_) {
    if (!verdict.isDirect()) groups.push_back(joined(names) + " (" + verdict.why + ")");
  }
  return joined(groups, ", ");
}

void GpuAccessChoice::report() const {
  const char* vendor = isAmd() ? "AMD" : "NVIDIA";
  log::detail("GPU vendor: %s", vendor);
  findings::report(findings::Kind::GpuVendor, "", vendor);
  bool anyDirect = false;
  for (const auto& [verdict, names] : devices_) {
    const bool direct = verdict.isDirect();
    log::info("GPUDirect %s %s: %s", direct ? "on" : "off", joined(names).c_str(), verdict.why.c_str());
    for (const std::string& name : names)
      findings::report(findings::Kind::GpuDirect, name, direct ? "on" : "off", verdict.why);
    anyDirect |= direct;
  }
  if (anyDirect && isAmd()) warnOfRelaxedOrdering();
}

void GpuAccessChoice::checkStaging() const {
  if (!ucx_.hasGpu()) {
    const char* lack = isAmd()                ? "a GPU and its driver, and HIP finds none"
                       : ucx_.isBuiltForGpu() ? "a GPU and its driver, libcuda.so.1, and none was found"
                                              : "CUDA support, and this plugin was built without cuda.h";
    throw Error(Status::InvalidUsage, formatted("NCCL_NET_UCX_GPU_MEMORY=staged needs %s", lack));
  }
  // RCCL receives LL in GPU memory, and HSA's copy may land a flag before the data beside it.
  if (isAmd() && !excludesProtocol(environment_, "LL")) {
    throw Error(Status::InvalidUsage,
                "NCCL_NET_UCX_GPU_MEMORY=staged would corrupt data under RCCL's LL protocol: set "
                "NCCL_PROTO=Simple on every rank");
  }
}

// The NCCL_UCX_ form wins over NCCL's own variable, and MPI's UCX_ form has no say.
void GpuAccessChoice::warnOfRelaxedOrdering() const {
  const std::optional<UserVariable> user = userVariable(environment_, "IB_PCI_RELAXED_ORDERING");
  const bool forwarded = user && user->forPlugin;
  const bool relaxed = forwarded ? parseFlag(user->value).value_or(true) : settings_.ibRelaxedOrdering == 1;
  if (!relaxed) return;
  log::warn("%.100s may let an AMD GPU read a buffer before its data has landed; unset it for this plugin",
            forwarded ? user->text().c_str() : "NCCL_IB_PCI_RELAXED_ORDERING=1");
}

}  // namespace nccl_ucx::ucx
