// Valid tickets, frames and records with random contents, for property tests and as the fuzzers' seeds.
#pragma once

#include "base/connection.h"
#include "link/frames.h"
#include "ucx/stash.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {

inline link::Ticket anyTicket(Dice& dice) {
  link::Ticket ticket;
  std::ranges::generate(ticket.address.ip, [&] { return dice.any<uint8_t>(); });
  ticket.address.scope = dice.any<uint32_t>();
  ticket.address.family = dice.pick({AF_INET, AF_INET6});
  ticket.address.port = dice.any<uint16_t>();
  ticket.secret = {dice.any<uint64_t>(), dice.any<uint64_t>()};
  ticket.listener = dice.any<uint64_t>();
  ticket.rails = 1 + dice.below(kMaxRails);
  ticket.attempt = dice.any<uint64_t>();
  return ticket;
}

inline link::Party anyParty(Dice& dice) {
  return {.worker = dice.any<uint64_t>(),
          .process = dice.any<uint64_t>(),
          .pid = dice.any<uint32_t>(),
          .host = dice.bytes(dice.below(80)),
          .ip = dice.bytes(dice.below(40)),
          .device = dice.bytes(dice.below(16)),
          .ucxAddress = dice.bytes(1 + dice.below(200)),
          .rdma = dice.flip(),
          .direct = dice.flip(),
          .staged = dice.flip(),
          .offersGpu = dice.flip(),
          .sendSegment = dice.any<uint32_t>(),
          .receiveSegment = dice.any<uint32_t>(),
          .credits = dice.any<uint32_t>()};
}

inline link::Frame anyFrame(Dice& dice) {
  static_assert(std::variant_size_v<link::Frame> == 6, "give the new frame a sample");
  const auto number = [&] { return dice.any<uint64_t>(); };
  const auto rails = static_cast<uint8_t>(1 + dice.below(kMaxRails));
  const auto rail = static_cast<uint8_t>(dice.below(rails));
  switch (dice.below(std::variant_size_v<link::Frame>)) {
    case 0:
      return link::Connect{
          number(),       rail,       rails, number(), {number(), number()}, dice.any<uint32_t>(),
          anyParty(dice), dice.flip()};
    case 1:
      return link::Welcome{number(), rail, static_cast<uint8_t>(dice.below(link::kMaxFlows)), anyParty(dice)};
    case 2:
      return link::Refuse{number(), dice.flip(), dice.bytes(dice.below(100))};
    case 3:
      return link::Leave{number(), number(), dice.flip()};
    case 4:
      return link::Redirect{number(), rail, {.family = AF_INET, .port = dice.any<uint16_t>()}};
    default:
      return link::Ping{dice.flip()};
  }
}

inline ucx::Bytes asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::string asText(ucx::Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A record with a body that may span blocks of the stash, as it lies in an active message.
inline std::string anyRecord(Dice& dice) {
  ucx::Record record;
  record.kind = static_cast<ucx::RecordKind>(dice.below(static_cast<size_t>(ucx::RecordKind::Synced) + 1));
  record.slot = dice.any<uint16_t>();
  record.channel = dice.below(4);
  record.body = dice.below(dice.pick<size_t>({1, 64, 2 * ucx::Stash::kBlockSize}));
  record.tag = dice.any<int32_t>();
  record.size = record.body + dice.pick<uint32_t>({0, 1, 2 * ucx::Stash::kBlockSize});
  record.offset = dice.below(100);
  record.total = record.offset + record.size + dice.below(2);
  record.sequence = dice.any<uint32_t>();
  return asText(ucx::bytesOf(record)) + dice.bytes(record.body);
}

}  // namespace nccl_ucx::test
