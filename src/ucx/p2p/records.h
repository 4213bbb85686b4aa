#pragma once

#include <cstdint>

#include "base/bytes.h"

// What travels on a path. A packet is an Envelope and any number of Records, each followed by its body.
namespace nccl_ucx::ucx::p2p {

// Counts start just short of their limit, so that every job and every test takes them through the wrap.
inline constexpr uint32_t kFirstCount = -20;

// For counts that wrap around. Neither may have been taken long ago.
inline bool isBefore(uint32_t a, uint32_t b) {
  return static_cast<int32_t>(a - b) < 0;
}

// A connection's nth send with a tag fills its nth buffer with that tag. Each end counts for itself, so a
// message finds its buffer in whatever order, and on whatever paths, its stripes arrive.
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
  // From a sender to its receiver.
  Data,   // `value` bytes from `offset` on have been put; the body follows them in the message
  Eager,  // as Data, but sent with no CTS and paid for with credits
  Open,   // `connect` has returned the sender, whose id is `value`
  Rts,    // asks for a CTS for each buffer with the tag of `message`, up to its index
  // From a receiver to its sender.
  // `message` has a buffer of `size` bytes. The body, if any, is its address and a key for each link.
  // A message of up to `value` bytes must be copied in order, and not put.
  Cts,
  // Either way.
  Overrun,  // a message of `size` bytes met a buffer of `value`
  Close,    // this end is done; a sender has written `value` Data and Eager records
  // To a session.
  Credit,         // carries only its envelope
  CreditRequest,  // a sender has run out
  CreditReturn,   // gives up `value` credits
  SendingTime,    // the rail has had data in the network for `value` more microseconds
  Ping,           // asks for the rail's acknowledgements at once
  // These two are not counted in acknowledgements.
  Ack,    // `value` records have come on the path whose id is `connection`
  Hello,  // the first record on a path
};

struct Record {
  RecordKind kind{};
  uint8_t needsPut = 0;     // in a CTS: the CPU cannot write this buffer
  uint8_t isPolled = 0;     // in a CTS: NCCL has marked the receive's completion as optional
  uint8_t wantsAck = 0;     // in Data and Eager: the sender is timing it, so acknowledge at once
  uint32_t connection = 0;  // the id that the receiving worker gave its end
  MessageId message{};
  uint32_t size = 0;  // of the whole message
  uint32_t offset = 0;
  uint32_t value = 0;
  uint32_t body = 0;
};

// With a CTS's address and key, that stays within the 64 bytes that any NIC sends inline.
static_assert(sizeof(Envelope) == 8 && sizeof(Record) == 32);

inline bool isCounted(const Record& record) {
  return record.kind < RecordKind::Ack;
}

struct PacketHead {
  Envelope envelope;
  Record record;
};

// Whether a record, with `available` bytes behind it, makes sense by itself.
inline bool isSound(const Record& record, size_t available) {
  if (record.kind > RecordKind::Hello || record.body > available) return false;
  if (record.kind > RecordKind::Eager) return true;
  if (record.kind == RecordKind::Eager && record.value > 0) return false;
  return record.size <= INT32_MAX && uint64_t{record.offset} + record.value + record.body <= record.size;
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

}  // namespace nccl_ucx::ucx::p2p
