#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace nccl_ucx::cli {

// What messages carry, as --payload names it.
struct Payload {
  std::string name = "random";
  std::vector<uint8_t> file{};  // travels with the name, so only the leader needs the file
};

// Takes random, bf16, gradients or the path of a file. Throws UsageError.
Payload choosePayload(const std::string& text);

// The bytes of each message. Two seeds give different messages, so a stale or misplaced one shows.
class Contents {
 public:
  explicit Contents(const Payload& payload = {});

  // The part of message `seed` that starts at `offset`, a multiple of 8.
  void write(uint64_t seed, size_t offset, std::span<std::byte> part) const;
  uint64_t countWrong(uint64_t seed, Bytes message) const;

 private:
  std::vector<uint8_t> sample_;  // repeated without end; empty for random bytes, which never repeat
};

}  // namespace nccl_ucx::cli
