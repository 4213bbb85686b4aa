#include "device_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <vector>

namespace nccl_ucx::test {
namespace {

constexpr size_t kGranule = 2 << 20;
constexpr size_t kLargestWhole = 1 << 30;
constexpr size_t kFold = 16 << 20;

std::mutex mutex;
std::vector<Allocation> allocations;

std::byte* map(void* where, size_t size, int protection, int flags, int file = -1, off_t offset = 0) {
  void* pages = mmap(where, size, protection, flags | MAP_NORESERVE, file, offset);
  if (pages == MAP_FAILED) std::abort();
  return static_cast<std::byte*>(pages);
}

// A small machine can pin a huge allocation if all between its first and last fold is the same few pages.
void fold(std::byte* bytes, size_t size) {
  const int file = memfd_create("fold", MFD_CLOEXEC);
  if (ftruncate(file, kFold) != 0) std::abort();
  for (size_t offset = kFold; offset + 2 * kFold <= size; offset += kFold) {
    map(bytes + offset, kFold, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file);
  }
  close(file);
}

}  // namespace

uintptr_t allocate(size_t size, bool managed) {
  size = (size + kGranule - 1) / kGranule * kGranule;
  std::byte* bytes = map(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (size > kLargestWhole) fold(bytes, size);
  std::byte* address = managed ? bytes : map(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
  const std::lock_guard lock(mutex);
  allocations.push_back({reinterpret_cast<uintptr_t>(address), size, bytes});
  return allocations.back().address;
}

bool release(uintptr_t address) {
  const std::optional<Allocation> allocation = allocationAt(address);
  if (!allocation || allocation->address != address) return false;
  {
    const std::lock_guard lock(mutex);
    std::erase_if(allocations, [&](const Allocation& each) { return each.address == address; });
  }
  munmap(allocation->bytes, allocation->size);
  if (!allocation->managed()) munmap(reinterpret_cast<void*>(address), allocation->size);
  return true;
}

std::optional<Allocation> allocationAt(uintptr_t address) {
  const std::lock_guard lock(mutex);
  for (const Allocation& each : allocations) {
    if (address - each.address < each.size) return each;
  }
  return std::nullopt;
}

void* bytesAt(uintptr_t address) {
  const std::optional<Allocation> allocation = allocationAt(address);
  return allocation ? allocation->bytes + (address - allocation->address) : reinterpret_cast<void*>(address);
}

}  // namespace nccl_ucx::test
