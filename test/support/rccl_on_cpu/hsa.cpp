// libhsa-runtime64, as far as RCCL and the plugin ask. Device memory, and the NIC's way to it, are those of
// the stand-in CUDA driver.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "support/cuda_driver/device_memory.h"
#include "support/cuda_driver/stand_in.h"

using namespace nccl_ucx::test;

namespace {

constexpr int kInvalidArgument = 0x1001;

StandIn standIn;

[[gnu::constructor]] void readMachine() {
  const char* ways = std::getenv("RCCL_ON_CPU_GPU_DIRECT");
  if (!ways) return;
  standIn.peerMemory = std::strstr(ways, "peer-memory") != nullptr;
  standIn.dmaBuf = std::strstr(ways, "dma-buf") != nullptr;
}

int answer(bool good = true) {
  ++standIn.calls;
  return good ? 0 : kInvalidArgument;
}

}  // namespace

extern "C" {

StandIn* gpuStandIn() {
  return &standIn;
}

int hsa_init() {
  return answer();
}

int hsa_status_string(int /*status*/, const char** text) {
  *text = "the stand-in refused";
  return answer();
}

// RCCL asks only for the major and the minor version.
int hsa_system_get_info(int attribute, uint16_t* value) {
  if (attribute <= 1) *value = 1;
  return answer(attribute <= 1);
}

int hsa_memory_copy(void* to, const void* from, size_t size) {
  std::memcpy(bytesAt(reinterpret_cast<uintptr_t>(to)), bytesAt(reinterpret_cast<uintptr_t>(from)), size);
  return answer();
}

// As in ROCm, the descriptor stands for the whole allocation.
int hsa_amd_portable_export_dmabuf(const void* start, size_t size, int* file, uint64_t* offset) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  const std::optional<Allocation> allocation = allocationAt(address);
  if (!standIn.dmaBuf || standIn.exportFails || !allocation || allocation->managed()) return answer(false);
  *offset = address - allocation->address;
  if (*offset + size > allocation->size) return answer(false);
  const ExportedRange range{allocation->address, allocation->size};
  *file = memfd_create("dma-buf", MFD_CLOEXEC);
  return answer(write(*file, &range, sizeof range) == sizeof range);
}
}
