#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "link/address.h"

namespace nccl_ucx::link {

// Raised by any change to tickets, frames or records. Its place in a ticket and in a frame never moves.
inline constexpr uint16_t kWireVersion = 1;

using Secret = std::array<uint64_t, 2>;

// What NCCL's handle holds: all that a peer needs to connect, once.
struct Ticket {
  static constexpr size_t kSize = 128;
  static constexpr size_t kVersionOffset = 8;

  Address address;
  Secret secret{};
  uint64_t listener = 0;
  uint8_t rails = 1;
  uint64_t attempt = 0;  // written by the connecting side into its own copy, to find its state again
};

void encode(const Ticket& ticket, std::span<std::byte, Ticket::kSize> handle);
// Throws, naming the cause, unless this version of this plugin wrote the handle.
Ticket decodeTicket(std::span<const std::byte, Ticket::kSize> handle);

}  // namespace nccl_ucx::link
