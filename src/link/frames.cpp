#include "link/frames.h"

#include "base/connection.h"
#include "base/text.h"
#include "link/wire.h"

namespace nccl_ucx::link {
namespace {

constexpr uint32_t kMagic = 0x7863756e;  // "nucx"

struct Header {
  uint32_t magic;
  uint16_t version;
  uint16_t kind;
  uint32_t size;
};

template <class T, class Plain>
concept MaybeConst = std::is_same_v<std::remove_const_t<T>, Plain>;

void fields(auto& wire, MaybeConst<Party> auto& party) {
  wire(party.worker, party.process, party.pid, party.host, party.ip, party.device, party.ucxAddress);
  wire(party.rdma, party.direct, party.staged, party.offersGpu);
  wire(party.sendSegment, party.receiveSegment, party.credits);
}

void fields(auto& wire, MaybeConst<Connect> auto& frame) {
  wire(frame.attempt, frame.rail, frame.rails, frame.listener, frame.secret, frame.channel, frame.redirected);
  fields(wire, frame.from);
}

void fields(auto& wire, MaybeConst<Welcome> auto& frame) {
  wire(frame.attempt, frame.rail, frame.flow);
  fields(wire, frame.from);
}

void fields(auto& wire, MaybeConst<Refuse> auto& frame) {
  wire(frame.attempt, frame.mismatch, frame.reason);
}

void fields(auto& wire, MaybeConst<Leave> auto& frame) {
  wire(frame.from, frame.to, frame.aborted);
}

void fields(auto& wire, MaybeConst<Ping> auto& frame) {
  wire(frame.isAnswer);
}

void fields(auto& wire, MaybeConst<Redirect> auto& frame) {
  wire(frame.attempt, frame.rail, frame.address);
}

bool inRange(const Redirect& frame) {
  return frame.rail < kMaxRails && (frame.address.family == AF_INET || frame.address.family == AF_INET6);
}

bool inRange(const Connect& frame) {
  return frame.rail < frame.rails && frame.rails <= kMaxRails && !frame.from.ucxAddress.empty();
}

bool inRange(const Welcome& frame) {
  return frame.rail < kMaxRails && frame.flow < kMaxFlows && !frame.from.ucxAddress.empty();
}

bool inRange(const auto&) {
  return true;
}

template <size_t Kind = 0>
Frame decode(uint16_t kind, WireReader& reader) {
  if constexpr (Kind == std::variant_size_v<Frame>) {
    throw Error(Status::Remote, "it sent a frame of an unknown kind");
  } else {
    if (kind != Kind) return decode<Kind + 1>(kind, reader);
    std::variant_alternative_t<Kind, Frame> frame;
    fields(reader, frame);
    if (!inRange(frame)) throw Error(Status::Remote, "it sent a frame with a value out of range");
    return frame;
  }
}

}  // namespace

std::string encode(const Frame& frame) {
  WireWriter body;
  std::visit([&](const auto& alternative) { fields(body, alternative); }, frame);
  WireWriter header;
  header(Header{kMagic, kWireVersion, static_cast<uint16_t>(frame.index()),
                static_cast<uint32_t>(body.bytes().size())});
  return header.bytes() + body.bytes();
}

std::optional<Frame> takeFrame(std::string_view& bytes) {
  Header header{};
  if (bytes.size() < sizeof header) return std::nullopt;
  WireReader{bytes}(header);
  if (header.magic != kMagic) throw Error(Status::Remote, "it is not nccl-ucx");
  if (header.version != kWireVersion) {
    throw Error(Status::Remote,
                formatted("it speaks wire version %u and we speak %u", header.version, kWireVersion));
  }
  if (header.size > kMaxFrameSize - sizeof header) throw Error(Status::Remote, "it sent an oversized frame");
  if (bytes.size() < sizeof header + header.size) return std::nullopt;
  WireReader reader(bytes.substr(sizeof header, header.size));
  bytes.remove_prefix(sizeof header + header.size);
  return decode(header.kind, reader);
}

}  // namespace nccl_ucx::link
