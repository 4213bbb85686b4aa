#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/status.h"

// What travels on a path. A packet is an Envelope and any number of Records, each followed by its body.
namespace nccl_ucx::proto {

// Counts start just short of 2^32, so that every job and every test takes them past it. One that may be
// compared long after it was taken has 64 bits.
inline constexpr uint32_t kFirstCount = -20;

// For counts of 32 bits, both of them recent.
inline bool isBefore(uint32_t a, uint32_t b) {
  return static_cast<int32_t>(a - b) < 0;
}

// A connection's nth send with a tag fills its nth buffer with that tag. In the stream protocol each end
// counts for itself. In the direct protocol the index is the buffer's place in the receiver's pool.
struct MessageId {
  int32_t tag = 0;
  uint32_t index = 0;

  bool operator==(const MessageId&) const = default;
};

struct Envelope {
  uint32_t path;         // the id that the receiving worker gave it
  uint32_t creditLimit;  // all the credits that the receiving side has been given so far
};

enum class RecordKind : uint8_t {
  // From a sender to its receiver. The first four bring bytes of a message, from `offset` on.
  Put,     // `value` bytes have been put, and the body follows them
  Placed,  // `value` bytes have come in pieces
  Copy,    // the body is `value` bytes, or their code if it is shorter
  Eager,   // as Copy, but sent with no CTS and paid for with credits
  Open,    // `connect` has returned. In the direct protocol, the body is the slot ring's address and keys
  Rts,     // asks for a CTS for each buffer with the tag of `message`, up to its index
  // From a receiver to its sender. `message` has a buffer of `size` bytes, and the body is its placement.
  // A message of up to `value` bytes must be copied in order, and not put.
  Cts,
  // Either way.
  Overrun,  // a message of `size` bytes met a buffer of `value`
  Close,    // this end is done; a sender has written `value` records with bytes
  // To a session.
  Credit,         // carries only its envelope
  CreditRequest,  // a sender has run out
  CreditReturn,   // gives up `value` credits
  SendingTime,    // the rail has had data in the network for `value` more microseconds
  Ping,           // with a `value`, asks for the acknowledgements of all the rail's paths at once
  // The rest are neither counted nor sent again.
  Ack,    // `value` records, and `size` KiB, have come on the path whose id is `connection`
  Hello,  // the first record through an endpoint
  Piece,  // as Copy, for landing number `size` of the set `connection`; any thread may write it there
};

struct Record {
  RecordKind kind{};
  uint8_t toSender = 0;
  uint8_t wantsAck = 0;  // at once
  uint8_t unused = 0;
  uint32_t connection = 0;  // the id of its receiver
  MessageId message{};
  uint32_t size = 0;  // of the whole message
  uint32_t offset = 0;
  uint32_t value = 0;
  uint32_t body = 0;

  bool bringsBytes() const { return kind <= RecordKind::Eager; }
  bool isWholePut() const {
    return kind == RecordKind::Put && value == size && (toSender | offset | body) == 0;
  }
  bool isCounted() const { return kind < RecordKind::Ack; }
  // How many of the message's.
  uint32_t bytes() const { return kind == RecordKind::Put ? value + body : value; }
  // What they took, unless they came in pieces.
  uint32_t wireBytes() const { return kind == RecordKind::Put ? value + body : body; }
};

struct PacketHead {
  Envelope envelope;
  Record record;
};

// That stays within what any NIC sends inline.
static_assert(sizeof(PacketHead) == 40);

// The most that one Copy, Eager or Piece record holds.
inline constexpr uint32_t kLargestPiece = 64 << 10;

[[noreturn, gnu::cold, gnu::noinline]] inline void rejectRecord() {
  throw Error(Status::Remote, "it sent a malformed packet");
}

// Whether a record, with `available` bytes behind it, makes sense by itself.
inline bool isSound(const Record& record, size_t available) {
  using enum RecordKind;
  if (record.body > available) return false;
  if (record.kind == Put) return uint64_t{record.offset} + record.value + record.body <= record.size;
  if (record.kind == Placed) return uint64_t{record.offset} + record.value <= record.size && record.body == 0;
  if (record.kind > Eager && record.kind < Piece) return true;
  return record.kind <= Piece && record.body <= record.value && record.value <= kLargestPiece &&
         (record.kind == Piece || uint64_t{record.offset} + record.value <= record.size);
}

// Calls visit(record, body) for each record. Stops, and returns false, at one that is not sound.
template <class Visitor>
bool forEachRecord(Bytes bytes, Visitor visit) {
  while (!bytes.empty()) {
    Record record;
    if (!take(bytes, record) || !isSound(record, bytes.size())) return false;
    visit(record, bytes.first(record.body));
    bytes = bytes.subspan(record.body);
  }
  return true;
}

}  // namespace nccl_ucx::proto
