#include "cli/buffer.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::cli {
namespace {

// The driver's functions all return an int, and a device pointer is passed as any other, so cuda.h is not
// needed.
template <class... Arguments>
int tryDriver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = driver ? dlsym(driver, name) : nullptr;
  if (!function) throw std::runtime_error(formatted("CUDA memory needs NVIDIA's driver: %s", dlerror()));
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void callDriver(const char* name, Arguments... arguments) {
  const int result = tryDriver(name, arguments...);
  if (result == 0) return;
  const char* cause = nullptr;
  tryDriver("cuGetErrorString", result, &cause);
  throw std::runtime_error(
      formatted("%s failed with CUDA error %d (%s)", name, result, cause ? cause : "unknown"));
}

// No two words of a message are equal, and no two seeds start alike, so a misplaced or stale byte shows.
constexpr uint64_t kWordStep = 0x9e3779b97f4a7c15;

uint64_t firstWord(uint64_t seed) {
  const uint64_t mixed = (seed + 1) * 0xbf58476d1ce4e5b9;
  return mixed ^ (mixed >> 31);
}

void writePattern(char* data, size_t size, uint64_t word) {
  for (; size >= sizeof word; data += sizeof word, size -= sizeof word, word += kWordStep) {
    std::memcpy(data, &word, sizeof word);
  }
  std::memcpy(data, &word, size);
}

uint64_t comparePattern(const char* data, size_t size, uint64_t word) {
  char expected[4096];
  uint64_t wrong = 0;
  for (size_t done = 0; done < size; done += sizeof expected) {
    const size_t length = std::min(sizeof expected, size - done);
    writePattern(expected, length, word + done / sizeof word * kWordStep);
    if (std::memcmp(data + done, expected, length) == 0) continue;
    for (size_t i = 0; i < length; ++i) wrong += data[done + i] != expected[i];
  }
  return wrong;
}

}  // namespace

void useGpu(int ordinal) {
  int device = 0;
  void* context = nullptr;
  callDriver("cuInit", 0U);
  callDriver("cuDeviceGet", &device, ordinal);
  callDriver("cuDevicePrimaryCtxRetain", &context, device);
  callDriver("cuCtxSetCurrent", context);
}

Buffer::Buffer(size_t size, bool cuda) : size_(size), cuda_(cuda) {
  if (size == 0) return;
  if (cuda) {
    char* memory = nullptr;
    callDriver("cuMemAlloc_v2", &memory, size);
    memory_.reset(memory, [](char* start) { tryDriver("cuMemFree_v2", start); });
    return;
  }
  // Populated, so that no page fault is timed.
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) throw systemError(formatted("cannot allocate %zu bytes", size));
  memory_.reset(static_cast<char*>(memory), [size](char* start) { munmap(start, size); });
}

void Buffer::write(size_t offset, const void* from, size_t size) const {
  if (cuda_) {
    callDriver("cuMemcpyHtoD_v2", data() + offset, from, size);
    // A copy from pageable memory may return before it has reached the GPU.
    callDriver("cuCtxSynchronize");
  } else {
    std::memcpy(data() + offset, from, size);
  }
}

void Buffer::read(size_t offset, void* to, size_t size) const {
  if (cuda_) {
    callDriver("cuMemcpyDtoH_v2", to, data() + offset, size);
  } else {
    std::memcpy(to, data() + offset, size);
  }
}

void Buffer::fill(size_t offset, size_t size, uint64_t seed) const {
  if (size == 0) return;
  if (!cuda_) return writePattern(data() + offset, size, firstWord(seed));
  std::vector<char> copy(size);
  writePattern(copy.data(), size, firstWord(seed));
  write(offset, copy.data(), size);
}

uint64_t Buffer::countWrong(size_t offset, size_t size, uint64_t seed) const {
  if (size == 0) return 0;
  if (!cuda_) return comparePattern(data() + offset, size, firstWord(seed));
  std::vector<char> copy(size);
  read(offset, copy.data(), size);
  return comparePattern(copy.data(), size, firstWord(seed));
}

}  // namespace nccl_ucx::cli
