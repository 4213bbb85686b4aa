#include "oob/frames.h"

#include <algorithm>

#include "base/connection.h"
#include "base/text.h"
#include "base/wire.h"

namespace nccl_ucx::oob {
namespace {

constexpr uint32_t kMagic = 0x7863756e;  // "nucx"

struct Header {
  uint32_t magic;
  uint16_t version;
  uint16_t kind;
  uint32_t size;
};

bool isUsable(const PortInfo& port) {
  return std::min(port.sendSegment, port.receiveSegment) >= kSmallestSegment && port.width.paths > 0 &&
         port.width.total() <= kMaxParallelPaths;
}

bool inRange(const Connect& frame) {
  return !frame.ports.empty() && frame.ports.size() <= kMaxRails &&
         std::ranges::all_of(frame.ports, isUsable) && frame.standby.size() <= 1 &&
         std::ranges::all_of(frame.standby, isUsable) &&
         std::ranges::all_of(frame.detours, isUsable, &Detour::over);
}

bool inRange(const Accept& frame) {
  const auto isRail = [](const RailInfo& rail) { return isUsable(rail.sender) && isUsable(rail.receiver); };
  return !frame.rails.empty() && frame.rails.size() <= kMaxRails &&
         std::ranges::all_of(frame.rails, isRail) && frame.flow < kMaxFlows &&
         frame.standby.size() <= (frame.rails.size() == 1 ? 1 : 0) &&
         std::ranges::all_of(frame.standby, isRail);
}

bool inRange(const Refuse& frame) {
  return frame.kind <= Refuse::Kind::SessionEnded;
}

bool inRange(const EndpointAddress& frame) {
  return frame.path.role <= PathRole::BulkIn && frame.path.flow < kMaxFlows &&
         frame.path.index < kMaxParallelPaths && !frame.address.empty();
}

bool inRange(const auto&) {
  return true;
}

template <size_t Kind = 0>
Frame decode(uint16_t kind, WireReader& reader) {
  if constexpr (Kind == std::variant_size_v<Frame>) {
    throw Error(Status::Remote, "it sent a control message of an unknown kind");
  } else {
    if (kind != Kind) return decode<Kind + 1>(kind, reader);
    std::variant_alternative_t<Kind, Frame> frame;
    reader(frame);
    if (!inRange(frame)) throw Error(Status::Remote, "it sent a control message with a value out of range");
    return frame;
  }
}

}  // namespace

const Routing* sessionRoutingOf(const Frame& frame) {
  if (const auto* address = std::get_if<EndpointAddress>(&frame)) return &address->routing;
  const auto* disconnect = std::get_if<Disconnect>(&frame);
  return disconnect ? &disconnect->routing : nullptr;
}

std::string encode(const Frame& frame) {
  WireWriter body;
  std::visit([&](const auto& alternative) { body(alternative); }, frame);
  WireWriter header;
  header(Header{kMagic, kWireVersion, static_cast<uint16_t>(frame.index()),
                static_cast<uint32_t>(body.bytes().size())});
  return header.bytes() + body.bytes();
}

std::optional<Frame> takeFrame(std::string_view& bytes) {
  Header header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  WireReader{bytes}(header);
  if (header.magic != kMagic) throw Error(Status::Remote, "the program at that address is not nccl-ucx");
  if (header.version != kWireVersion) {
    throw Error(Status::Remote, formatted("it speaks wire version %u and this rank speaks %u; load the same "
                                          "release of nccl-ucx on every rank",
                                          header.version, kWireVersion));
  }
  if (header.size > kMaxFrameSize - sizeof header)
    throw Error(Status::Remote, "it sent an oversized control message");
  if (bytes.size() < sizeof header + header.size) return std::nullopt;
  WireReader reader(bytes.substr(sizeof header, header.size));
  bytes.remove_prefix(sizeof header + header.size);
  return decode(header.kind, reader);
}

}  // namespace nccl_ucx::oob
