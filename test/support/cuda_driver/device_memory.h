// Device memory is a range of addresses that faults. Its bytes are elsewhere, for copies and the NIC to find.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace nccl_ucx::test {

struct Allocation {
  uintptr_t address;
  size_t size;
  std::byte* bytes;

  // Only managed memory is where it seems to be.
  bool managed() const { return reinterpret_cast<uintptr_t>(bytes) == address; }
};

uintptr_t allocate(size_t size, bool managed);
bool release(uintptr_t address);
std::optional<Allocation> allocationAt(uintptr_t address);
// Where the bytes at a device or host address really are.
void* bytesAt(uintptr_t address);

// The content of the file that stands for a DMA-BUF.
struct ExportedRange {
  uintptr_t address;
  size_t size;
};

}  // namespace nccl_ucx::test
