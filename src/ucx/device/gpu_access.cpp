#include "ucx/device/gpu_access.h"

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::ucx {

void GpuAccessChoice::decide(Device& device, const Resource& resource) {
  const Verdict verdict = judge(device, resource);
  devices_[verdict].push_back(device.name);
  device.gpu = verdict.first;
  // NCCL asks the GPU's driver itself before it passes a descriptor.
  device.takesDmaBuf = device.hasGpuDirect() && resource.dmaBuf && settings_.dmaBufEnabled;
}

GpuAccessChoice::Verdict GpuAccessChoice::judge(const Device& device, const Resource& resource) {
  using enum GpuAccess;
  if (settings_.gpuMemory == GpuMemory::Off) return {None, "NCCL_NET_UCX_GPU_MEMORY=off"};
  if (settings_.gpuMemory == GpuMemory::Staged) {
    if (ucx_.hasGpu()) return {Staged, "NCCL_NET_UCX_GPU_MEMORY=staged, so the plugin copies GPU buffers"};
    throw Error(Status::InvalidUsage,
                formatted("NCCL_NET_UCX_GPU_MEMORY=staged needs %s",
                          ucx_.isBuiltWithCuda() ? "a GPU and its driver, libcuda.so.1, and none was found"
                                                 : "CUDA support, and this plugin was built without cuda.h"));
  }
  if (!device.rdma) return {None, "TCP cannot reach GPU memory, so NCCL copies through the host"};
  if (!ucx_.isBuiltWithCuda()) return {None, "this plugin was built without cuda.h"};
  if (!device.canPut) return {None, device.transport + " cannot write remote memory; it takes rc or dc"};
  if (resource.peerMemory) return {PeerMemory, "peer memory"};

  const auto noDmaBuf = [](const std::string& why) -> Verdict {
    return {None, "UCX finds no peer memory module (nvidia_peermem), and " + why};
  };
  if (!settings_.dmaBufEnabled) return noDmaBuf("NCCL_DMABUF_ENABLE=0 rules out DMA-BUF");
  if (!resource.dmaBuf) return noDmaBuf("the NIC's driver, or a UCX before 1.14, cannot register a DMA-BUF");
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
