// Does for Soft-RoCE what a peer memory module or a DMA-BUF does for a NIC: pins the bytes of device memory
// under its device address. These functions come before libibverbs's own.

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>

#include "device_memory.h"
#include "stand_in.h"

using namespace nccl_ucx::test;

namespace {

std::mutex regionsMutex;
std::set<ibv_mr*> deviceRegions;

#define ORIGINAL(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #function))

ibv_mr* refuse(int error) {
  errno = error;
  return nullptr;
}

ibv_mr* pin(ibv_pd* domain, uintptr_t address, size_t size, uint64_t remoteAddress, unsigned access) {
  const std::optional<Allocation> allocation = allocationAt(address);
  if (!allocation || address + size > allocation->address + allocation->size) return refuse(EFAULT);
  if (gpuStandIn()->unreadablePins > 0) {
    --gpuStandIn()->unreadablePins;
    access &= ~IBV_ACCESS_REMOTE_READ;
  }
  ibv_mr* region = ORIGINAL(ibv_reg_mr_iova2)(domain, bytesAt(address), size, remoteAddress, access);
  if (!region) return nullptr;
  const std::lock_guard lock(regionsMutex);
  deviceRegions.insert(region);
  ++gpuStandIn()->pinned;
  return region;
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t size, uint64_t remoteAddress, unsigned access) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (gpuStandIn()->peerMemory && allocationAt(address)) {
    return pin(domain, address, size, remoteAddress, access);
  }
  return ORIGINAL(ibv_reg_mr_iova2)(domain, start, size, remoteAddress, access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, uint64_t offset, size_t size, uint64_t remoteAddress, int file,
                          int access) {
  if (!gpuStandIn()->dmaBuf) return refuse(EOPNOTSUPP);
  ExportedRange range{};
  if (pread(file, &range, sizeof range, 0) != sizeof range) return refuse(EBADF);
  if (offset + size > range.size) return refuse(EINVAL);
  ibv_mr* region = pin(domain, range.address + offset, size, remoteAddress, access);
  if (!region) return nullptr;
  ++gpuStandIn()->dmaBufsPinned;
  gpuStandIn()->lastDmaBuf = file;
  return region;
}

int ibv_dereg_mr(ibv_mr* region) {
  {
    const std::lock_guard lock(regionsMutex);
    if (deviceRegions.erase(region) != 0) --gpuStandIn()->pinned;
  }
  return ORIGINAL(ibv_dereg_mr)(region);
}
