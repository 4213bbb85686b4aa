// The functions of NVML that NCCL calls. This library's soname is NVML's, so NCCL's dlopen finds it loaded.
#include <cstring>
#include <span>

#include "cuda_calls.h"

namespace nccl_ucx::test {

constexpr int kNvmlNotSupported = 3;

// clang-format off
extern "C" {

int nvmlInit_v2() { return kOk; }
const char* nvmlErrorString(int error) { return cudaGetErrorString(error); }
int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, Gpu::kCount); }
int nvmlDeviceGetHandleByIndex(int number, Gpu** gpu) { return answer(gpu, &Gpu::numbered(number)); }
int nvmlDeviceGetIndex(const Gpu* gpu, int* number) { return answer(number, gpu->number()); }
int nvmlDeviceGetP2PStatus(Gpu*, Gpu*, int, int* status) { return answer(status, 0); }
int nvmlDeviceGetPciInfo_v3(Gpu*, void*) { return kNvmlNotSupported; }
int nvmlDeviceGetCurrPcieLinkGeneration(Gpu*, unsigned* generation) { return answer(generation, 4U); }
int nvmlDeviceGetCurrPcieLinkWidth(Gpu*, unsigned* lanes) { return answer(lanes, 16U); }
int nvmlDeviceGetNvLinkCapability(Gpu*, unsigned, int, unsigned* has) { return answer(has, 1U); }
int nvmlDeviceGetNvLinkState(Gpu*, unsigned, int* active) { return answer(active, 1); }
int nvmlDeviceGetNvLinkRemoteDeviceType(Gpu*, unsigned, int* kind) { return answer(kind, 2); }  // a switch
// clang-format on

int nvmlDeviceGetHandleByPciBusId(const char* id, Gpu** gpu) {
  constexpr int kNoSuchDevice = 6;
  const char* bus = std::strchr(id, ':');
  const int number = bus ? static_cast<int>(std::strtol(bus + 1, nullptr, 16)) - Gpu::kFirstBus : -1;
  return number >= 0 && number < Gpu::kCount ? answer(gpu, &Gpu::numbered(number)) : kNoSuchDevice;
}

int nvmlDeviceGetCudaComputeCapability(Gpu*, int* major, int* minor) {
  *major = kCapability;
  return answer(minor, 0);
}

struct NvmlField {
  unsigned which;
  unsigned scope;
  int64_t times[2];
  int kind;
  int result;
  uint64_t value;
};

int nvmlDeviceGetFieldValues(Gpu*, int count, NvmlField* fields) {
  enum { kLinkCount = 91, kLinkIsActive = 165 };
  for (NvmlField& field : std::span(fields, count)) {
    field.result = field.which == kLinkCount || field.which == kLinkIsActive ? kOk : kNvmlNotSupported;
    field.value = field.which == kLinkCount ? 12 : 1;
  }
  return kOk;
}

// Every link leads to a device that a virtual machine cannot see, which NCCL takes for an NVSwitch.
int nvmlDeviceGetNvLinkRemotePciInfo(Gpu*, unsigned, std::array<char, 16>* busId) {
  return answer(busId, std::array<char, 16>{"fffffff:ffff:ff"});
}

}  // extern "C"

}  // namespace nccl_ucx::test
