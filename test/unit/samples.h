// Valid handles, frames and records with random contents, for property tests and as the fuzzers' seeds.
#pragma once

#include "base/connection.h"
#include "oob/frames.h"
#include "proto/stream/unexpected_pool.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {

inline oob::Address anyAddress(Dice& dice) {
  oob::Address address;
  std::ranges::generate(address.ip, [&] { return dice.any<uint8_t>(); });
  address.scope = dice.any<uint32_t>();
  address.family = dice.pick({AF_INET, AF_INET6});
  address.port = dice.any<uint16_t>();
  return address;
}

inline oob::Handle anyHandle(Dice& dice) {
  const auto number = [&] { return dice.any<uint64_t>(); };
  return {anyAddress(dice), anyAddress(dice), {number(), number()}, number(), number(),
          number(),         number(),         dice.any<uint32_t>()};
}

inline oob::PeerInfo anyPeer(Dice& dice) {
  return {.process = dice.any<uint64_t>(),
          .key = dice.any<uint64_t>(),
          .pid = dice.any<uint32_t>(),
          .host = dice.bytes(dice.below(80)),
          .controlAddresses = std::vector(dice.below(3), anyAddress(dice)),
          .credits = dice.any<uint32_t>(),
          .hostId = dice.any<uint32_t>()};
}

inline oob::PortInfo anyPort(Dice& dice) {
  return {.index = dice.any<uint16_t>(),
          .name = dice.bytes(dice.below(16)),
          .ip = dice.bytes(dice.below(40)),
          .transport = dice.pick({"tcp", "tcp", "rc_mlx5", "ud_verbs"}),
          .network = dice.pick({"RoCE", "IPv4"}),
          .canPut = dice.flip(),
          .staged = dice.flip(),
          .gpuDirect = dice.flip(),
          .failover = dice.flip(),
          .sendSegment = oob::kSmallestSegment + static_cast<uint32_t>(dice.below(3)),
          .receiveSegment = oob::kSmallestSegment + static_cast<uint32_t>(dice.below(3)),
          .speed = dice.any<uint32_t>(),
          .width = {static_cast<uint8_t>(dice.below(3)), static_cast<uint8_t>(1 + dice.below(8))},
          .address = anyAddress(dice)};
}

inline oob::Frame anyFrame(Dice& dice) {
  static_assert(std::variant_size_v<oob::Frame> == 7, "give the new frame a sample");
  const auto number = [&] { return dice.any<uint64_t>(); };
  const oob::Routing routing{{number(), number()}, {number(), number()}};
  const size_t rails = 1 + dice.below(kMaxRails);
  switch (dice.below(std::variant_size_v<oob::Frame>)) {
    case 0:
      return oob::Connect{
          routing,
          number(),
          number(),
          {number(), number()},
          anyPeer(dice),
          std::vector(rails, anyPort(dice)),
          std::vector(dice.below(2), anyPort(dice)),
          std::vector(dice.below(3), oob::Detour{dice.any<uint16_t>(), anyAddress(dice), anyPort(dice)})};
    case 1:
      return oob::Accept{routing,
                         number(),
                         anyPeer(dice),
                         std::vector(rails, oob::RailInfo{anyPort(dice), anyPort(dice)}),
                         dice.any<uint32_t>(),
                         static_cast<uint8_t>(dice.below(oob::kMaxFlows)),
                         std::vector(rails == 1 ? 1 : 0, oob::RailInfo{anyPort(dice), anyPort(dice)})};
    case 2:
      return oob::Refuse{routing, number(), static_cast<oob::Refuse::Kind>(dice.below(3)),
                         dice.bytes(dice.below(100))};
    case 3:
      return oob::EndpointAddress{
          routing,
          {dice.any<uint16_t>(), dice.any<uint16_t>(), static_cast<oob::PathRole>(dice.below(5)),
           static_cast<uint8_t>(dice.below(oob::kMaxFlows)), static_cast<uint8_t>(dice.below(16)),
           static_cast<uint8_t>(dice.below(oob::kMaxParallelPaths)), dice.any<uint32_t>()},
          dice.any<uint32_t>(),
          dice.flip(),
          dice.bytes(1 + dice.below(60)),
          number(),
          dice.any<uint8_t>(),
          number(),
          number()};
    case 4:
      return oob::Disconnect{routing, dice.bytes(dice.below(100))};
    case 5:
      return oob::Ping{number(), number(), number()};
    default:
      return oob::Pong{{number(), number(), number()}, dice.flip(), std::vector(dice.below(3), number())};
  }
}

inline Bytes asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::string asText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A record with a body that may span blocks of the unexpected pool, as it lies in a packet.
inline std::string anyRecord(Dice& dice) {
  proto::Record record;
  record.kind = static_cast<proto::RecordKind>(dice.below(static_cast<size_t>(proto::RecordKind::Piece) + 1));
  record.connection = dice.below(4);
  record.message = {dice.pick({0, 1, -1}), static_cast<uint32_t>(dice.below(4))};
  record.body = dice.below(dice.pick<size_t>({1, 64, 2 * proto::stream::kBytesPerCredit}));
  if (record.kind == proto::RecordKind::Placed) record.body = 0;
  record.value = record.body + dice.pick<uint32_t>({0, 0, 1, 5000});
  record.offset = dice.pick({0, 128});
  record.size = record.offset + record.value + record.body + dice.below(2);
  return asText(bytesOf(record)) + dice.bytes(record.body);
}

}  // namespace nccl_ucx::test
