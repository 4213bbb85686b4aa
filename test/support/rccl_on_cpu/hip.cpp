// libamdhip64, with one gfx90a. The numbers and offsets are those of HIP 5.7.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "support/cuda_driver/stand_in.h"
#include "support/rccl_on_cpu/hip_api.h"
#include "support/rccl_on_cpu/kernel.h"
#include "support/rccl_on_cpu/layout.h"
#include "support/rccl_on_cpu/stream.h"

namespace nccl_ucx::test {
namespace {

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidDevice = 101;

using HipEvent = std::shared_future<void>;

struct Dimensions {
  uint32_t x, y, z;
};

thread_local int lastError = 0;

// Every entry that the plugin might call returns through here, and so is counted.
int answer(bool good = true, int otherwise = kInvalidValue) {
  ++gpuStandIn()->calls;
  if (!good) lastError = otherwise;
  return good ? 0 : otherwise;
}

template <class Value>
int answerWith(Value* where, std::type_identity_t<Value> value) {
  *where = std::move(value);
  return answer();
}

HipStream& streamOrDefault(HipStream* stream) {
  static auto* const byDefault = new HipStream;
  return stream ? *stream : *byDefault;
}

int allocateOnGpu(void** address, size_t size, bool managed) {
  return answerWith(address, size == 0 ? nullptr : reinterpret_cast<void*>(allocate(size, managed)));
}

}  // namespace

extern "C" {

// meson.build gives these two many names.
int hipSucceed() {
  return 0;
}

void hipUnmodelled() {
  std::fputs("rccl-on-cpu: a HIP function was called that is not modelled\n", stderr);
  std::abort();
}

int hipGetLastError() {
  return std::exchange(lastError, 0);
}

const char* hipGetErrorString(int error) {
  return error == kInvalidDevice ? "invalid device ordinal" : "the stand-in refused";
}

int hipGetDeviceCount(int* count) {
  const char* visible = std::getenv("HIP_VISIBLE_DEVICES");
  return answerWith(count, visible && visible[0] == '-' ? 0 : 1);
}

// Not counted, since RCCL's logger calls it.
int hipGetDevice(int* device) {
  *device = 0;
  return 0;
}

int hipSetDevice(int device) {
  return answer(device == 0, kInvalidDevice);
}

int hipDeviceGetByPCIBusId(int* device, const char* /*bus*/) {
  return answerWith(device, 0);
}

int hipDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  return answerWith(can, 0);
}

int hipDeviceGetPCIBusId(char* text, int size, int /*device*/) {
  std::snprintf(text, size, "0000:ee:00.0");
  return answer();
}

int hipGetDeviceProperties(void* properties, int /*device*/) {
  constexpr size_t kSize = 792, kWarpSize = 276, kMajor = 328, kArchitecture = 392;
  std::memset(properties, 0, kSize);
  const View view(properties);
  view.at<int>(kWarpSize) = 64;
  view.at<int>(kMajor) = 9;
  view.at<int>(kArchitecture) = 910;
  return answer();
}

int hipDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  constexpr int kMajor = 23, kWarpSize = 87, kHdpFlushRegister = 10005;
  static uint32_t hdpFlushRegister;
  // This one is a pointer, whatever the signature says.
  if (attribute == kHdpFlushRegister)
    return answerWith(reinterpret_cast<uint32_t**>(value), &hdpFlushRegister);
  return answerWith(value, attribute == kWarpSize ? 64 : attribute == kMajor ? 9 : 0);
}

int hipFuncGetAttributes(void* attributes, const void* /*function*/) {
  constexpr size_t kSize = 56;
  std::memset(attributes, 0, kSize);
  return answer();
}

int hipMalloc(void** address, size_t size) {
  return allocateOnGpu(address, size, false);
}

int hipMallocManaged(void** address, size_t size, unsigned /*flags*/) {
  return allocateOnGpu(address, size, true);
}

int hipExtMallocWithFlags(void** address, size_t size, unsigned /*flags*/) {
  return gpuStandIn()->fineGrained ? allocateOnGpu(address, size, false) : answer(false, kOutOfMemory);
}

int hipFree(void* address) {
  return answer(!address || release(reinterpret_cast<uintptr_t>(address)));
}

int hipHostMalloc(void** address, size_t size, unsigned /*flags*/) {
  return answer(posix_memalign(address, 4096, size) == 0, kOutOfMemory);
}

int hipHostFree(void* address) {
  std::free(address);
  return answer();
}

int hipPointerGetAttribute(bool* value, int attribute, void* address) {
  constexpr int kIsManaged = 8;
  const std::optional<Allocation> allocation = allocationAt(reinterpret_cast<uintptr_t>(address));
  return allocation && attribute == kIsManaged ? answerWith(value, allocation->managed()) : answer(false);
}

int hipStreamCreateWithFlags(HipStream** stream, unsigned /*flags*/) {
  return answerWith(stream, new HipStream);
}

int hipStreamDestroy(HipStream* stream) {
  delete stream;
  return answer();
}

int hipStreamSynchronize(HipStream* stream) {
  streamOrDefault(stream).push([] {}).wait();
  return answer();
}

int hipEventCreateWithFlags(HipEvent** event, unsigned /*flags*/) {
  return answerWith(event, new HipEvent);
}

int hipEventDestroy(HipEvent* event) {
  delete event;
  return answer();
}

int hipEventRecord(HipEvent* event, HipStream* stream) {
  return answerWith(event, streamOrDefault(stream).push([] {}));
}

int hipStreamWaitEvent(HipStream* stream, HipEvent* event, unsigned /*flags*/) {
  if (event->valid()) streamOrDefault(stream).push([reached = *event] { reached.wait(); });
  return answer();
}

int hipMemcpy(void* to, const void* from, size_t size, int /*direction*/) {
  std::memcpy(reach(to), reach(from), size);
  return answer();
}

// A source on the host may be gone by the time that the stream gets there, so it is read now.
int hipMemcpyAsync(void* to, const char* from, size_t size, int /*direction*/, HipStream* stream) {
  const bool onHost = reach(from) == from;
  streamOrDefault(stream).push([=, kept = std::vector(from, from + (onHost ? size : 0))] {
    std::memcpy(reach(to), onHost ? kept.data() : reach(from), size);
  });
  return answer();
}

int hipMemsetAsync(void* to, int value, size_t size, HipStream* stream) {
  streamOrDefault(stream).push([=] { std::memset(reach(to), value, size); });
  return answer();
}

// RCCL gives its proxy the work only after this has returned.
int hipLaunchKernel(const void* /*kernel*/, Dimensions /*grid*/, Dimensions /*block*/, void** arguments,
                    size_t /*sharedBytes*/, HipStream* stream) {
  void* communicator = *static_cast<void**>(arguments[0]);
  const uint64_t channels = *static_cast<uint64_t*>(arguments[1]);
  char* works = *static_cast<char**>(arguments[2]);
  streamOrDefault(stream).push([=] { runKernel(communicator, channels, works); });
  return answer();
}

int hipExtLaunchKernel(const void* kernel, Dimensions grid, Dimensions block, void** arguments,
                       size_t sharedBytes, HipStream* stream, HipEvent* /*started*/, HipEvent* done,
                       int /*flags*/) {
  const int result = hipLaunchKernel(kernel, grid, block, arguments, sharedBytes, stream);
  return done ? hipEventRecord(done, stream) : result;
}
}

}  // namespace nccl_ucx::test
