// What processes say to each other: handles, frames and records.
#include <unistd.h>

#include <tuple>
#include <vector>

#include "support/catch.h"
#include "unit/samples.h"

namespace nccl_ucx::test {
namespace {

using namespace oob;
using proto::isSound;
using proto::Record;
using proto::RecordKind;
using HandleBytes = std::array<std::byte, Handle::kSize>;

constexpr int kRounds = 200;
constexpr size_t kFrameVersionOffset = 4;
constexpr size_t kFrameKindOffset = 6;
constexpr size_t kFrameSizeOffset = 8;
constexpr size_t kFrameHeaderSize = 12;

auto contents(const Handle& h) {
  return std::tuple(h.address, h.secret, h.key, h.listener, h.worker, h.request, h.hostId);
}

auto contents(const PeerInfo& p) {
  return std::tuple(p.process, p.key, p.pid, p.host, p.controlAddresses, p.credits, p.hostId);
}

auto contents(const Routing& r) {
  return std::tuple(r.from, r.to);
}

auto contents(const Connect& f) {
  return std::tuple(contents(f.routing), f.request, f.listener, f.secret, contents(f.peer), f.ports,
                    f.detours);
}

auto contents(const Accept& f) {
  return std::tuple(contents(f.routing), f.request, contents(f.peer), f.rails.size(), f.rails.back().sender,
                    f.rails.back().receiver, f.receiver, f.flow);
}

auto contents(const Refuse& f) {
  return std::tuple(contents(f.routing), f.request, f.kind, f.reason);
}

auto contents(const EndpointAddress& f) {
  return std::tuple(contents(f.routing), f.path, f.pathId, f.connected, f.address, f.epoch, f.link, f.attempt,
                    f.received);
}

auto contents(const Disconnect& f) {
  return std::tuple(contents(f.routing), f.cause);
}

auto contents(const Ping& f) {
  return std::tuple(f.from, f.to, f.number);
}

auto contents(const Pong& f) {
  return std::tuple(contents(f.ping), f.isFromAddressee, f.stuckWorkers);
}

bool isSame(const Frame& a, const Frame& b) {
  const auto matchesB = [&]<class Kind>(const Kind& frame) {
    return contents(frame) == contents(std::get<Kind>(b));
  };
  return a.index() == b.index() && std::visit(matchesB, a);
}

HandleBytes bytesFor(const Handle& handle, std::byte previous = {}) {
  HandleBytes bytes;
  bytes.fill(previous);
  encode(handle, bytes);
  return bytes;
}

template <class Buffer, class Field>
Buffer patched(Buffer buffer, size_t offset, Field field) {
  std::memcpy(buffer.data() + offset, &field, sizeof field);
  return buffer;
}

std::string handleRefusal(Status status, const HandleBytes& bytes) {
  return refusal(status, [&] { decodeHandle(bytes); });
}

std::string frameRefusal(std::string_view bytes) {
  return refusal(Status::Remote, [&] { takeFrame(bytes); });
}

PeerInfo peerOn(const std::string& host, uint32_t pid) {
  PeerInfo peer;
  peer.host = host;
  peer.pid = pid;
  return peer;
}

PortInfo tcpPort() {
  return {.name = "eth0",
          .ip = "192.0.2.7",
          .transport = "tcp",
          .network = "IPv4",
          .sendSegment = 8192,
          .receiveSegment = 8192};
}

// Whether all of the packet is sound, and the records that were visited, each with its body.
std::pair<bool, std::vector<std::string>> recordsIn(std::string_view message) {
  std::vector<std::string> records;
  const bool sound = proto::forEachRecord(asBytes(message), [&](const Record& record, Bytes body) {
    records.push_back(asText(bytesOf(record)) + asText(body));
  });
  return {sound, records};
}

}  // namespace

TEST_CASE("a handle survives its bytes, which keep nothing of what they held", "[handle]") {
  Dice dice(1);
  for (int round = 0; round < kRounds; ++round) {
    const Handle handle = anyHandle(dice);
    const HandleBytes bytes = bytesFor(handle, std::byte{0xff});
    REQUIRE((contents(decodeHandle(bytes)) == contents(handle)));
    REQUIRE((bytes == bytesFor(handle)));
  }
}

TEST_CASE("a foreign, older, newer or damaged handle is refused with its cause", "[handle]") {
  Dice dice(2);
  Handle handle = anyHandle(dice);
  const HandleBytes good = bytesFor(handle);
  CHECK(asText(good).starts_with("nccl-ucx"));
  CHECK_THAT(handleRefusal(Status::InvalidUsage, {}), containsText("not made by nccl-ucx"));
  CHECK_THAT(handleRefusal(Status::InvalidUsage, patched(good, 0, std::array{'\x02', '\xab'})),
             containsText("starts with 02ab636c2d756378"));
  for (const uint16_t version : {1, 999}) {
    CHECK_THAT(handleRefusal(Status::InvalidUsage, patched(good, 8, version)),
               containsText("peer speaks wire version " + std::to_string(version)) &&
                   containsText("speaks wire version " + std::to_string(kWireVersion)));
  }
  handle.address.family = AF_UNIX;
  CHECK_THAT(handleRefusal(Status::InvalidArgument, bytesFor(handle)), containsText("damaged"));
}

TEST_CASE("frames come out as they went in, wherever the stream is cut", "[frames]") {
  Dice dice(GENERATE(1, 2, 3));
  std::vector<Frame> sent;
  std::string stream;
  for (int round = 0; round < kRounds; ++round) stream += encode(sent.emplace_back(anyFrame(dice)));

  std::vector<Frame> received;
  std::string input;
  for (size_t read = 0; read < stream.size();) {
    const size_t size = 1 + dice.below(dice.pick({2, 20, 1000}));
    input += stream.substr(read, size);
    read += size;
    std::string_view rest = input;
    while (const std::optional<Frame> frame = takeFrame(rest)) received.push_back(*frame);
    input.erase(0, input.size() - rest.size());
  }
  CHECK(input.empty());
  CHECK(std::ranges::equal(received, sent, isSame));
}

TEST_CASE("a bad header is refused without waiting for its body", "[frames]") {
  const std::string header = encode(Ping{}).substr(0, kFrameHeaderSize);
  CHECK(header.starts_with("nucx"));
  CHECK(frameRefusal(header) == "(no error)");
  CHECK(frameRefusal("GET / HTTP/1.1\r\n") == "the program at that address is not nccl-ucx");
  CHECK_THAT(frameRefusal(patched(header, kFrameVersionOffset, uint16_t{999})),
             containsText("wire version 999"));
  CHECK_THAT(frameRefusal(patched(header, kFrameSizeOffset, UINT32_MAX)), containsText("oversized"));
}

TEST_CASE("a frame may be as large as the limit and no larger", "[frames]") {
  Refuse frame;
  frame.reason.assign(kMaxFrameSize - encode(frame).size(), 'x');
  CHECK(frameRefusal(encode(frame)) == "(no error)");
  frame.reason += 'x';
  CHECK_THAT(frameRefusal(encode(frame)), containsText("oversized"));
}

TEST_CASE("a frame never borrows bytes from the next", "[frames]") {
  Dice dice(4);
  for (int round = 0; round < kRounds; ++round) {
    const std::string whole = encode(anyFrame(dice));
    const uint32_t claimed = dice.below(whole.size() - kFrameHeaderSize);
    REQUIRE_THAT(frameRefusal(patched(whole, kFrameSizeOffset, claimed) + whole), containsText("cut short"));
  }
}

TEST_CASE("a frame of an unknown kind, or with a value out of range, is refused", "[frames]") {
  const uint16_t unknown = std::variant_size_v<Frame>;
  CHECK_THAT(frameRefusal(patched(encode(Ping{}), kFrameKindOffset, unknown)), containsText("unknown kind"));
  const auto connectFrom = [](std::vector<PortInfo> ports) {
    Connect call;
    call.ports = std::move(ports);
    return call;
  };
  const auto acceptOn = [](std::vector<RailInfo> rails, uint8_t flow = 0) {
    return Accept{{}, 0, {}, std::move(rails), 0, flow};
  };
  const RailInfo rail{tcpPort(), tcpPort()};
  const Frame frames[] = {connectFrom({}),
                          connectFrom({PortInfo()}),
                          connectFrom(std::vector(kMaxRails + 1, tcpPort())),
                          acceptOn({}),
                          acceptOn({{tcpPort(), {}}}),
                          acceptOn(std::vector(kMaxRails + 1, rail)),
                          acceptOn({rail}, kMaxFlows),
                          Refuse{{}, 0, static_cast<Refuse::Kind>(3), {}},
                          EndpointAddress{}};
  for (const Frame& frame : frames) CHECK_THAT(frameRefusal(encode(frame)), containsText("out of range"));
}

TEST_CASE("a peer's name is bounded, and this process's is its own", "[peer_info]") {
  CHECK(nameOf(peerOn("node%s7", 4242), tcpPort()) == "node%s7 (192.0.2.7, process 4242)");
  CHECK(nameOf(peerOn(std::string(5000, 'x'), 1), tcpPort()).size() < 100);
  CHECK(thisProcess().pid == static_cast<uint32_t>(getpid()));
  CHECK(thisProcess().process == thisProcess().process);
}

TEST_CASE("a disagreement gives each side's value and the cure", "[peer_info]") {
  const auto after = [&](void (*change)(PortInfo&)) {
    PortInfo theirs = tcpPort();
    change(theirs);
    return disagreement(peerOn("node1", 1), tcpPort(), peerOn("node2", 2), theirs).value_or("(none)");
  };
  CHECK(after([](PortInfo&) {}) == "(none)");
  CHECK(after([](PortInfo& p) { p.failover = true; })
            .starts_with("NCCL_NET_UCX_FAILOVER is off on node1 (192.0.2.7, process 1) but on on node2 "
                         "(192.0.2.7, process 2); set it"));
  CHECK_THAT(
      after([](PortInfo& p) { p.staged = true; }),
      containsText("NCCL_NET_UCX_GPU_MEMORY is auto or off on node1") && containsText("staged on node2"));
  CHECK_THAT(
      after([](PortInfo& p) { p.receiveSegment = 4096; }),
      containsText("8192 bytes to send and 4096 to receive on node2") && containsText("UCX_TCP_RX_SEG_SIZE"));
  CHECK_THAT(after([](PortInfo& p) { p.network = "IPv6"; }),
             containsText("IPv6 (eth0) on node2") && containsText("NCCL_SOCKET_FAMILY"));
  CHECK_THAT(after([](PortInfo& p) { p.transport = "rc_mlx5"; }),
             containsText("TCP interface eth0 on node1") && containsText("RDMA port eth0 on node2"));
}

TEST_CASE("both sides reach the same verdict, on nothing but what must agree", "[peer_info]") {
  Dice dice(5);
  int agreements = 0;
  for (int round = 0; round < 10 * kRounds; ++round) {
    const PortInfo a = anyPort(dice);
    const PortInfo b = anyPort(dice);
    const bool segmentsFit = a.sendSegment <= b.receiveSegment && b.sendSegment <= a.receiveSegment;
    const bool agree = std::tie(a.transport, a.network, a.staged, a.failover) ==
                           std::tie(b.transport, b.network, b.staged, b.failover) &&
                       (segmentsFit || !a.isTcp());
    REQUIRE(disagreement(anyPeer(dice), a, anyPeer(dice), b).has_value() != agree);
    REQUIRE(disagreement(anyPeer(dice), b, anyPeer(dice), a).has_value() != agree);
    if (agree) ++agreements;
  }
  CHECK(agreements > 0);
}

TEST_CASE("a packet yields its whole records, and is sound unless cut inside one", "[records]") {
  Dice dice(6);
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::string> records(dice.below(6));
    std::string message;
    for (std::string& record : records) message += record = anyRecord(dice);
    REQUIRE((recordsIn(message) == std::pair(true, records)));
    const std::string last = anyRecord(dice);
    const size_t kept = dice.pick({last.size() - 1, 1 + dice.below(last.size() - 1)});
    REQUIRE((recordsIn(message + last.substr(0, kept)) == std::pair(false, records)));
  }
}

TEST_CASE("a record's bytes must lie within its message", "[records]") {
  using enum RecordKind;
  const RecordKind kind = GENERATE(Copy, Eager);
  CHECK(isSound({.kind = kind, .size = 10, .offset = 4, .value = 6, .body = 6}, 6));
  CHECK(isSound({.kind = kind, .size = 10, .offset = 4, .value = 6, .body = 3}, 3));
  CHECK_FALSE(isSound({.kind = kind, .size = 10, .offset = 4, .value = 6, .body = 6}, 5));
  CHECK_FALSE(isSound({.kind = kind, .size = 10, .offset = 4, .value = 7, .body = 3}, 3));
  CHECK_FALSE(isSound({.kind = kind, .size = 10, .value = 3, .body = 6}, 6));
  CHECK_FALSE(isSound({.kind = kind, .size = 10, .offset = UINT32_MAX, .value = 2, .body = 2}, 2));
  CHECK_FALSE(isSound({.kind = kind, .size = 1 << 20, .value = proto::kLargestPiece + 1, .body = 2}, 2));
  CHECK(isSound({.kind = Put, .size = 10, .value = 4, .body = 6}, 6));
  CHECK_FALSE(isSound({.kind = Put, .size = 10, .offset = 1, .value = 4, .body = 6}, 6));
  CHECK_FALSE(isSound({.kind = Placed, .size = 10, .offset = 5, .value = 6}, 0));
}

TEST_CASE("nothing is visited from a record of an unknown kind on", "[records]") {
  const std::string good = asText(bytesOf(Record{.kind = RecordKind::Ping}));
  const auto unknown = static_cast<uint8_t>(static_cast<int>(RecordKind::Piece) + 1);
  CHECK((recordsIn(good + patched(good, offsetof(Record, kind), unknown) + good) ==
         std::pair(false, std::vector{good})));
}

}  // namespace nccl_ucx::test
