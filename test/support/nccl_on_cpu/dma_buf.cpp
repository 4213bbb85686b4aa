// DMA-BUF for a NIC that has none, such as Soft-RoCE. A descriptor is a file that names a range of addresses.
#include <dlfcn.h>

#include <cerrno>

#include "cuda_calls.h"

namespace nccl_ucx::test {
namespace {

struct ExportedRange {
  char* start;
  size_t size;
};

void* refuseRegion(int error) {
  errno = error;
  return nullptr;
}

}  // namespace

// Like a driver's, it takes whole pages, and they may lie in several segments.
int exportDmaBuf(int* file, char* start, size_t size) {
  if (gpuDirect() != GpuDirect::DmaBuf) return kNotSupported;
  if ((reinterpret_cast<uintptr_t>(start) | size) % getpagesize() != 0) return kInvalidValue;
  if (!memory().blockAround(start) || !memory().blockAround(start + size - getpagesize()))
    return kInvalidValue;
  const ExportedRange range{start, size};
  *file = memfd_create("dma-buf", MFD_CLOEXEC);
  return write(*file, &range, sizeof range) == sizeof range ? kOk : kOutOfMemory;
}

// Comes before libibverbs's own for UCX. NCCL looks that up in the library itself, and finds no support.
extern "C" void* ibv_reg_dmabuf_mr(void* domain, uint64_t offset, size_t size, uint64_t remoteAddress,
                                   int file, unsigned access) {
  if (gpuDirect() != GpuDirect::DmaBuf) return refuseRegion(EOPNOTSUPP);
  ExportedRange range{};
  if (pread(file, &range, sizeof range, 0) != sizeof range) return refuseRegion(EBADF);
  if (offset + size > range.size) return refuseRegion(EINVAL);
  static const auto registerRange = reinterpret_cast<void* (*)(void*, void*, size_t, uint64_t, unsigned)>(
      dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2"));
  return registerRange(domain, range.start + offset, size, remoteAddress, access);
}

}  // namespace nccl_ucx::test
