// Memory for transfers, and the checked patterns that fill it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "support/expect.h"

namespace nccl_ucx::test {

using Bytes = std::span<std::byte>;

// Pages of their own, followed by one that faults.
class Buffer {
 public:
  explicit Buffer(size_t size);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Bytes bytes() const { return bytes_; }
  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }

  // From seal to expectUntouched, an access by the processor faults and a write by a NIC is noticed.
  void seal();
  void expectUntouched(Where where = {});

 private:
  Bytes bytes_;
};

uint64_t mix(uint64_t a, uint64_t b);

// Each seed gives other bytes, and so does each offset.
void fillPattern(Bytes bytes, uint64_t seed);
void expectPattern(Bytes bytes, uint64_t seed, Where where = {});

// Marks bytes that nothing may write.
void fillCanary(Bytes bytes);
void expectCanary(Bytes bytes, Where where = {});

}  // namespace nccl_ucx::test
