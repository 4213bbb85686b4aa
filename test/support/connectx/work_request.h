#pragma once

#include "rings.h"

namespace nccl_ucx::test::connectx {

// An entry of a send queue, decoded.
struct WorkRequest {
  WorkRequest(const Ring& queue, uint16_t index, bool isDc, uint32_t domain);

  // Between `buffer` and a part of the local bytes. False if they are out of reach.
  bool gather(size_t offset, std::span<std::byte> buffer) const;
  bool scatter(size_t offset, std::span<const std::byte> buffer) const;

  uint8_t opcode;   // MLX5_OPCODE_*
  uint16_t blocks;  // of 64 bytes
  bool signalled;
  bool solicited;
  __be32 immediate;
  uint8_t syndrome = 0;  // if it is malformed, or a key is wrong

  // On DC each request names its target.
  uint32_t target = 0;
  uint16_t targetLid = 0;

  uint64_t remoteAddress = 0;
  uint32_t remoteKey = 0;

  // The local bytes are the inline ones, and then the extents.
  std::vector<std::byte> inlined;
  std::vector<Extent> extents;
  size_t size = 0;
};

}  // namespace nccl_ucx::test::connectx
