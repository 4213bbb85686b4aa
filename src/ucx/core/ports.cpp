#include "ucx/core/ports.h"

#include "gpu/runtime.h"
#include "ucx/config/library.h"

namespace nccl_ucx::ucx {

Tuning Ports::tuningFor(int port, int trafficClass) const {
  return tune(libraryMinorVersion(), devices_[port], settings_, environment_, trafficClass);
}

Tuning Ports::controlTuningFor(int port, int trafficClass) const {
  Tuning tuning = tuningFor(port, trafficClass);
  tuning.entries.push_back({"IB_TRAFFIC_CLASS", std::to_string(settings_.ibControlClass)});
  return tuning;
}

Domain& Ports::domain(int port) {
  const std::lock_guard lock(domainsMutex_);
  if (!domains_[port]) domains_[port] = std::make_unique<Domain>(devices_[port], tuningFor(port, -1));
  return *domains_[port];
}

std::shared_ptr<Region> Ports::pin(int port, const MemoryRange& range, uint64_t worker) {
  const Device& device = devices_[port];
  if (range.size == 0) return nullptr;
  if (range.onGpu && device.gpu == GpuAccess::None) {
    throw Error(Status::InvalidArgument,
                cannotRegister(range, "GPU", device) +
                    ": the device takes host memory only; if NCCL_TOPO_FILE or NCCL_NET_FORCE_MERGE tells "
                    "NCCL that it has GPUDirect, set NCCL_NET_GDR_LEVEL=LOC");
  }
  if (range.onGpu && gpu::runtime().isManaged(range.address)) {
    const char* allocator = device.gpuVendor == gpu::Vendor::Amd ? "hipMalloc" : "cudaMalloc";
    throw Error(Status::InvalidArgument,
                cannotRegister(range, "managed", device) +
                    ": the driver may migrate it, so the NIC cannot pin it; use ncclMemAlloc or " +
                    allocator);
  }
  if (!device.canPut) return nullptr;

  // Closing a DC endpoint does not stop the peer's writes. Only the key's end does, so communicators share
  // none.
  const RegionKey key{port, range.address, range.size, range.onGpu, device.isDc() ? worker : 0};
  std::unique_lock lock(regionsMutex_);
  if (const auto found = regions_.find(key); found != regions_.end()) {
    if (std::shared_ptr<Region> region = found->second.lock()) return region;
  }
  // Pinning is slow and may wait for CUDA, which must not hold up other communicators.
  lock.unlock();
  const auto unpin = [this, key](const Region* region) {
    delete region;
    const std::lock_guard guard(regionsMutex_);
    if (const auto found = regions_.find(key); found != regions_.end() && found->second.expired())
      regions_.erase(found);
  };
  std::shared_ptr<Region> region(new Region(domain(port), range), unpin);
  const std::lock_guard guard(regionsMutex_);
  regions_[key] = region;
  return region;
}

}  // namespace nccl_ucx::ucx
