#include "ucx/gpu_access.h"

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::ucx {

GpuAccess GpuAccessChoice::decide(const Device& device, const Resource& resource) {
  const Verdict verdict = judge(device, resource);
  devices_[verdict].push_back(device.name);
  return verdict.first;
}

GpuAccessChoice::Verdict GpuAccessChoice::judge(const Device& device, const Resource& resource) {
  using enum GpuAccess;
  if (settings_.gpuMemory == GpuMemory::Off) return {None, "NCCL_NET_UCX_GPU_MEMORY=off"};
  if (settings_.gpuMemory == GpuMemory::Staged) {
    if (ucx_.copiesGpuMemory()) return {Staged, "NCCL_NET_UCX_GPU_MEMORY=staged, so UCX copies GPU buffers"};
    throw Error(Status::InvalidUsage,
                "NCCL_NET_UCX_GPU_MEMORY=staged needs a UCX with CUDA support, and a GPU: `ucx_info -d` must "
                "list cuda_copy");
  }
  if (!device.rdma) return {None, "TCP cannot reach GPU memory, so NCCL copies through the host"};
  // Older protocols cannot be kept from touching a GPU buffer with the CPU.
  if (ucx_.minorVersion() < 16) return {None, "it needs UCX 1.16 or later"};
  if (!device.canPut)
    return {None, device.transports.front() + " cannot write remote memory; it takes rc or dc"};
  if (resource.peerMemory) return {PeerMemory, "peer memory"};

  const auto noDmaBuf = [](const std::string& why) -> Verdict {
    return {None, "UCX finds no peer memory module (nvidia_peermem), and " + why};
  };
  if (!settings_.dmaBufEnabled) return noDmaBuf("NCCL_DMABUF_ENABLE=0 rules out DMA-BUF");
  if (!resource.dmaBuf) return noDmaBuf("the NIC's driver cannot register a DMA-BUF");
  if (!ucx_.copiesGpuMemory()) return noDmaBuf("DMA-BUF needs a UCX with CUDA support, and a GPU");
  if (!exportsDmaBuf_) exportsDmaBuf_ = ucx_.exportsDmaBuf();
  if (!*exportsDmaBuf_) return noDmaBuf("the GPU or its driver cannot export a DMA-BUF");
  return {DmaBuf, "DMA-BUF"};
}

void GpuAccessChoice::report() const {
  for (const auto& [verdict, names] : devices_) {
    const auto& [access, why] = verdict;
    const bool direct = access == GpuAccess::PeerMemory || access == GpuAccess::DmaBuf;
    log::info("GPUDirect %s %s: %s", direct ? "on" : "off", joined(names).c_str(), why.c_str());
  }
}

}  // namespace nccl_ucx::ucx
