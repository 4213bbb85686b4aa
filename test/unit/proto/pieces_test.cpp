#include "proto/path/pieces.h"

#include "proto/path/transport.h"
#include "support/catch.h"
#include "unit/samples.h"

namespace nccl_ucx::test {
namespace {

constexpr proto::MessageId kMessage{7, 3};

// Takes a packet, and then refuses one.
struct FitfulEndpoint final : proto::Endpoint {
  std::string address() const override { return {}; }
  void connect(const std::string& /*address*/) override {}
  bool isWritable() override { return !std::exchange(isFull, false); }
  bool send(Bytes head, Bytes body, uint64_t /*mark*/) override {
    packets.push_back(asText(head) + asText(body));
    return isFull = true;
  }
  bool put(std::span<const proto::Payload> /*parts*/, uint64_t /*address*/, uint64_t /*key*/) override {
    return false;
  }
  void close() noexcept override {}

  std::vector<std::string> packets;
  bool isFull = false;
};

// A message whose first half shrinks, on its way to a landing.
struct Placing {
  explicit Placing(bool inOrder) {
    for (size_t i = 0; i < message.size() / 2; i += 2) message[i] = 0;
    landings.open(*set, 1,
                  {reinterpret_cast<std::byte*>(buffer.data()), kMessage,
                   static_cast<uint32_t>(message.size()), 0, 0, 0, inOrder});
    const proto::Record first{.kind = proto::RecordKind::Piece,
                              .connection = id,
                              .message = kMessage,
                              .size = 1,
                              .value = 32 << 10};
    proto::Pieces pieces{{{}, first}, asBytes(message), true, &wireBytes};
    while (!endpoint.putPieces(pieces, coder)) {
    }
  }
  bool land(const std::string& packet) { return landings.writePacket(asBytes(packet), coder); }

  std::string message = Dice(1).bytes(400'000);
  std::string buffer = std::string(message.size() + 100, '-');
  proto::Coder coder;
  proto::Landings landings;
  const std::unique_ptr<proto::Landings::Set> set = std::make_unique<proto::Landings::Set>();
  const uint32_t id = landings.add(*set);
  FitfulEndpoint endpoint;
  uint32_t wireBytes = 0;
};

std::string withRecord(std::string packet, void (*change)(proto::Record&)) {
  proto::Record record;
  std::memcpy(&record, &packet[sizeof(proto::Envelope)], sizeof record);
  change(record);
  return packet.replace(sizeof(proto::Envelope), sizeof record, asText(bytesOf(record)));
}

}  // namespace

TEST_CASE("pieces land in any order, coded only where that saves bytes", "[pieces]") {
  Placing placing(GENERATE(true, false));
  std::ranges::reverse(placing.endpoint.packets);
  for (const std::string& packet : placing.endpoint.packets) REQUIRE(placing.land(packet));
  CHECK((placing.buffer == placing.message + std::string(100, '-')));
  CHECK_FALSE(placing.landings.confirm(placing.set->all[1], placing.message.size() + 1));
  CHECK(placing.landings.confirm(placing.set->all[1], placing.message.size()) == placing.wireBytes);
  CHECK(placing.wireBytes < placing.message.size() * 0.8);
  CHECK(placing.wireBytes > placing.message.size() * 0.7);
}

TEST_CASE("a piece that is late, or for another message, is dropped", "[pieces]") {
  Placing placing(true);
  const std::string& raw = placing.endpoint.packets.back();
  CHECK(placing.land(withRecord(raw, [](proto::Record& piece) { ++piece.message.index; })));
  CHECK(placing.land(withRecord(raw, [](proto::Record& piece) { ++piece.connection; })));
  placing.landings.close(placing.set->all[1]);
  CHECK(placing.land(raw));
  CHECK(placing.buffer.find_first_not_of('-') == std::string::npos);
}

TEST_CASE("a piece that is damaged, or lies outside its buffer, is refused", "[pieces]") {
  Placing placing(GENERATE(true, false));
  const std::string& raw = placing.endpoint.packets.back();
  CHECK_FALSE(placing.land(withRecord(raw, [](proto::Record& piece) { ++piece.offset; })));
  CHECK_FALSE(placing.land(withRecord(raw, [](proto::Record& piece) { piece.offset = UINT32_MAX; })));
  CHECK_FALSE(placing.land(withRecord(raw, [](proto::Record& piece) { piece.size = kMaxSends; })));
  CHECK_FALSE(placing.land(
      withRecord(placing.endpoint.packets.front(), [](proto::Record& piece) { piece.value *= 2; })));
  CHECK(placing.buffer.ends_with(std::string(100, '-')));
}

}  // namespace nccl_ucx::test
