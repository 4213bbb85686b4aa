#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "oob/address.h"

namespace nccl_ucx::oob {

// Raised by any change to handles, frames or records. Its place in a handle and in a frame never moves.
inline constexpr uint16_t kWireVersion = 5;

using Secret = std::array<uint64_t, 2>;

// What NCCL's handle holds: all that a peer needs to connect, once.
struct Handle {
  static constexpr size_t kSize = 128;
  static constexpr size_t kVersionOffset = 8;

  Address address;
  Address spare;  // on another of the device's ports, or its standby; else the same
  Secret secret{};
  uint64_t key = 0;  // as in PeerInfo
  uint64_t listener = 0;
  uint64_t worker = 0;   // the listener's
  uint64_t request = 0;  // written by the connecting side into its own copy, to find its state again
  uint32_t hostId = 0;   // as in PeerInfo
};

void encode(const Handle& handle, std::span<std::byte, Handle::kSize> bytes);
// Throws, naming the cause, unless this version of this plugin wrote the handle.
Handle decodeHandle(std::span<const std::byte, Handle::kSize> bytes);

}  // namespace nccl_ucx::oob
