// What processes say to each other: tickets, frames, parties and records.
#include <unistd.h>

#include <tuple>
#include <vector>

#include "support/catch.h"
#include "unit/samples.h"

namespace nccl_ucx::test {
namespace {

using namespace link;
using ucx::Record;
using ucx::RecordKind;
using Handle = std::array<std::byte, Ticket::kSize>;

constexpr int kRounds = 200;
constexpr size_t kFrameVersionOffset = 4;
constexpr size_t kFrameKindOffset = 6;
constexpr size_t kFrameSizeOffset = 8;
constexpr size_t kFrameHeaderSize = 12;

auto contents(const Ticket& t) {
  return std::tuple(t.address, t.secret, t.listener, t.rails, t.attempt);
}

auto contents(const Party& p) {
  return std::tuple(p.worker, p.process, p.pid, p.host, p.ip, p.device, p.ucxAddress, p.rdma, p.direct,
                    p.staged, p.offersGpu, p.sendSegment, p.receiveSegment, p.credits);
}

auto contents(const Connect& f) {
  return std::tuple(f.attempt, f.rail, f.rails, f.listener, f.secret, f.channel, contents(f.from),
                    f.redirected);
}

auto contents(const Welcome& f) {
  return std::tuple(f.attempt, f.rail, f.flow, contents(f.from));
}

auto contents(const Refuse& f) {
  return std::tuple(f.attempt, f.mismatch, f.reason);
}

auto contents(const Leave& f) {
  return std::tuple(f.from, f.to, f.aborted);
}

auto contents(const Redirect& f) {
  return std::tuple(f.attempt, f.rail, f.address);
}

auto contents(const Ping& f) {
  return f.isAnswer;
}

bool isSame(const Frame& a, const Frame& b) {
  const auto matchesB = [&]<class Kind>(const Kind& frame) {
    return contents(frame) == contents(std::get<Kind>(b));
  };
  return a.index() == b.index() && std::visit(matchesB, a);
}

Handle handleOf(const Ticket& ticket, std::byte previous = {}) {
  Handle handle;
  handle.fill(previous);
  encode(ticket, handle);
  return handle;
}

template <class Buffer, class Field>
Buffer patched(Buffer buffer, size_t offset, Field field) {
  std::memcpy(buffer.data() + offset, &field, sizeof field);
  return buffer;
}

std::string ticketRefusal(Status status, const Handle& handle) {
  return refusal(status, [&] { decodeTicket(handle); });
}

std::string frameRefusal(std::string_view bytes) {
  return refusal(Status::Remote, [&] { takeFrame(bytes); });
}

Party partyOn(const std::string& host, uint32_t pid) {
  Party party;
  party.host = host;
  party.ip = "192.0.2.7";
  party.pid = pid;
  party.device = "eth0";
  party.ucxAddress = "address";
  party.sendSegment = party.receiveSegment = 8192;
  return party;
}

// Whether all of the message is sound, and the records that were visited, each with its body.
std::pair<bool, std::vector<std::string>> recordsIn(std::string_view message) {
  std::vector<std::string> records;
  const bool sound = ucx::forEachRecord(asBytes(message), [&](const Record& record, ucx::Bytes body) {
    records.push_back(asText(ucx::bytesOf(record)) + asText(body));
  });
  return {sound, records};
}

}  // namespace

TEST_CASE("a ticket survives its handle, which keeps nothing of what it held", "[ticket]") {
  Dice dice(1);
  for (int round = 0; round < kRounds; ++round) {
    const Ticket ticket = anyTicket(dice);
    const Handle handle = handleOf(ticket, std::byte{0xff});
    REQUIRE((contents(decodeTicket(handle)) == contents(ticket)));
    REQUIRE((handle == handleOf(ticket)));
  }
}

TEST_CASE("a foreign, newer or damaged handle is refused with its cause", "[ticket]") {
  Dice dice(2);
  Ticket ticket = anyTicket(dice);
  const Handle good = handleOf(ticket);
  CHECK(asText(good).starts_with("nccl-ucx"));
  CHECK_THAT(ticketRefusal(Status::InvalidUsage, {}), containsText("not made by nccl-ucx"));
  CHECK_THAT(ticketRefusal(Status::InvalidUsage, patched(good, 0, std::array{'\x02', '\xab'})),
             containsText("starts with 02ab636c2d756378"));
  CHECK_THAT(ticketRefusal(Status::InvalidUsage, patched(good, Ticket::kVersionOffset, uint16_t{999})),
             containsText("peer speaks wire version 999") &&
                 containsText("speaks wire version " + std::to_string(kWireVersion)));

  SECTION("no address") {
    ticket.address.family = AF_UNIX;
  }
  SECTION("no rail") {
    ticket.rails = 0;
  }
  SECTION("too many rails") {
    ticket.rails = kMaxRails + 1;
  }
  CHECK_THAT(ticketRefusal(Status::InvalidArgument, handleOf(ticket)), containsText("damaged"));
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
  const std::string header = encode(Leave{}).substr(0, kFrameHeaderSize);
  CHECK(header.starts_with("nucx"));
  CHECK(frameRefusal(header) == "(no error)");
  CHECK(frameRefusal("GET / HTTP/1.1\r\n") == "it is not nccl-ucx");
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
  const Party from = partyOn("node1", 1);
  const Frame frames[] = {Connect{.rail = 2, .rails = 2, .from = from},
                          Connect{.rails = 0, .from = from},
                          Connect{.rails = kMaxRails + 1, .from = from},
                          Connect{},
                          Welcome{.rail = kMaxRails, .from = from},
                          Welcome{.flow = kMaxFlows, .from = from},
                          Welcome{}};
  for (const Frame& frame : frames) CHECK_THAT(frameRefusal(encode(frame)), containsText("out of range"));
}

TEST_CASE("a party's name is bounded, and this process's is its own", "[party]") {
  CHECK(partyOn("node%s7", 4242).name() == "node%s7 (192.0.2.7, process 4242)");
  CHECK(partyOn(std::string(5000, 'x'), 1).name().size() < 100);
  CHECK(thisProcess().pid == static_cast<uint32_t>(getpid()));
  CHECK(thisProcess().process == thisProcess().process);
}

TEST_CASE("a disagreement gives each side's value and the cure", "[party]") {
  const Party ours = partyOn("node1", 1);
  const auto after = [&](void (*change)(Party&)) {
    Party theirs = partyOn("node2", 2);
    change(theirs);
    return disagreement(ours, theirs).value_or("(none)");
  };
  CHECK(after([](Party&) {}) == "(none)");
  CHECK(after([](Party& p) { p.direct = true; }) ==
        "NCCL_NET_UCX_PATH is tagged on node1 (192.0.2.7, process 1) but direct on node2 (192.0.2.7, process "
        "2); "
        "set it alike on every rank");
  CHECK_THAT(
      after([](Party& p) { p.staged = true; }),
      containsText("NCCL_NET_UCX_GPU_MEMORY is auto or off on node1") && containsText("staged on node2"));
  CHECK_THAT(after([](Party& p) { p.receiveSegment = 4096; }),
             containsText("8192 bytes out and 4096 in on node2") && containsText("UCX_TCP_RX_SEG_SIZE"));
  // The kind of device decides the default path, so it is the cause to name.
  CHECK_THAT(after([](Party& p) { p.rdma = p.direct = true; }),
             containsText("TCP interface eth0 on node1") && containsText("RDMA port eth0 on node2"));
}

TEST_CASE("both sides reach the same verdict, on nothing but what must agree", "[party]") {
  Dice dice(5);
  int agreements = 0;
  for (int round = 0; round < 10 * kRounds; ++round) {
    Party a = anyParty(dice);
    Party b = anyParty(dice);
    for (uint32_t* size : {&a.sendSegment, &a.receiveSegment, &b.sendSegment, &b.receiveSegment}) *size %= 3;
    const bool agree = std::tie(a.rdma, a.direct, a.staged) == std::tie(b.rdma, b.direct, b.staged) &&
                       a.sendSegment <= b.receiveSegment && b.sendSegment <= a.receiveSegment;
    REQUIRE(disagreement(a, b).has_value() != agree);
    REQUIRE(disagreement(b, a).has_value() != agree);
    if (agree) ++agreements;
  }
  CHECK(agreements > 0);
}

TEST_CASE("a message yields its whole records, and is sound unless cut inside one", "[records]") {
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
  const RecordKind kind =
      GENERATE(RecordKind::Message, RecordKind::Offer, RecordKind::Fill, RecordKind::Placed);
  CHECK(ucx::isSound({.kind = kind, .body = 6, .total = 10, .offset = 4, .size = 6}, 6));
  CHECK(ucx::isSound({.kind = kind, .total = INT32_MAX, .size = INT32_MAX}, 0));
  CHECK_FALSE(ucx::isSound({.kind = kind, .body = 6, .total = 10, .offset = 4, .size = 6}, 5));
  CHECK_FALSE(ucx::isSound({.kind = kind, .body = 7, .total = 10, .offset = 4, .size = 6}, 7));
  CHECK_FALSE(ucx::isSound({.kind = kind, .total = 10, .offset = 5, .size = 6}, 0));
  CHECK_FALSE(ucx::isSound({.kind = kind, .total = 10, .offset = UINT32_MAX, .size = 2}, 0));
  CHECK_FALSE(ucx::isSound({.kind = kind, .total = 1U << 31}, 0));
}

TEST_CASE("nothing is visited from a record of an unknown kind on", "[records]") {
  const std::string good = asText(ucx::bytesOf(Record{.kind = RecordKind::Sync}));
  const auto unknown = static_cast<uint8_t>(static_cast<int>(RecordKind::Synced) + 1);
  CHECK((recordsIn(good + patched(good, offsetof(Record, kind), unknown) + good) ==
         std::pair(false, std::vector{good})));
}

}  // namespace nccl_ucx::test
