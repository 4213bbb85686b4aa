#include "support/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace nccl_ucx::test {
namespace {

constexpr int kCanary = 0xC5;
constexpr uint64_t kStride = 0x9E3779B97F4A7C15;
constexpr size_t kWord = sizeof(uint64_t);

// Half of all patterns shrink as bf16 does, so that every suite carries compressed traffic.
uint64_t maskOf(uint64_t seed) {
  return mix(seed, 1) % 2 == 0 ? UINT64_MAX : 0x81FF81FF81FF81FF;
}

size_t mappedSize(size_t size) {
  return size + getpagesize();
}

}  // namespace

Buffer::Buffer(size_t size) {
  void* pages = mmap(nullptr, mappedSize(size), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED);
  EXPECT(mprotect(pages, size, PROT_READ | PROT_WRITE) == 0);
  // Faulting in a gibibyte page by page would take longer than sending it.
  if (size >= 64 * kMiB) madvise(pages, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(pages), size};
}

Buffer::~Buffer() {
  munmap(data(), mappedSize(size()));
}

void Buffer::seal() {
  fillCanary(bytes_);
  EXPECT(mprotect(data(), size(), PROT_NONE) == 0);
}

void Buffer::expectUntouched(Where where) {
  EXPECT(mprotect(data(), size(), PROT_READ | PROT_WRITE) == 0);
  expectCanary(bytes_, where);
}

uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t value = (a + 1) * kStride + b;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

void fillPattern(Bytes bytes, uint64_t seed) {
  const uint64_t mask = maskOf(seed);
  uint64_t count = mix(seed, 0);
  uint64_t word = count & mask;
  size_t offset = 0;
  for (; offset + kWord <= bytes.size(); offset += kWord, word = (count += kStride) & mask) {
    std::memcpy(&bytes[offset], &word, kWord);
  }
  if (offset < bytes.size()) std::memcpy(&bytes[offset], &word, bytes.size() - offset);
}

void expectPattern(Bytes bytes, uint64_t seed, Where where) {
  const uint64_t mask = maskOf(seed);
  uint64_t count = mix(seed, 0);
  uint64_t word = count & mask;
  size_t offset = 0;
  while (offset + kWord <= bytes.size() && std::memcmp(&bytes[offset], &word, kWord) == 0) {
    offset += kWord;
    word = (count += kStride) & mask;
  }
  const size_t rest = std::min(kWord, bytes.size() - offset);
  if (rest == 0 || std::memcmp(&bytes[offset], &word, rest) == 0) return;
  fail("wrong data at byte " + show(offset) + " of " + show(bytes.size()), where);
}

void fillCanary(Bytes bytes) {
  std::fill(bytes.begin(), bytes.end(), std::byte{kCanary});
}

void expectCanary(Bytes bytes, Where where) {
  if (bytes.empty()) return;
  if (bytes[0] == std::byte{kCanary} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0) {
    return;
  }
  const auto written =
      std::find_if(bytes.begin(), bytes.end(), [](std::byte value) { return value != std::byte{kCanary}; });
  fail("byte " + show(written - bytes.begin()) + " of memory that must stay untouched was written", where);
}

}  // namespace nccl_ucx::test
