#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// What two workers say to each other. An active message is an Envelope and any number of Records, each
// followed by its body.
namespace nccl_ucx::ucx {

using Bytes = std::span<const std::byte>;

template <class T>
Bytes bytesOf(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

struct Envelope {
  uint64_t from;     // the sending worker
  uint32_t credits;  // given back to the receiving worker
  uint32_t flow;
};

enum class RecordKind : uint8_t {
  // To a receiver.
  Open,     // shows that UCX gets through
  Taken,    // `connect` has returned this channel; NCCL may race several handles and drop the losers
  Message,  // matched by tag and paid for with credits; the body is its first bytes
  Offer,    // matched by tag; the bytes wait for a Want, or come by UCX's rendezvous
  Fill,     // the first bytes for the buffer in `slot`
  More,     // further bytes of the last Message or Fill
  Placed,   // a put has filled the buffer in `slot`
  SenderClosed,
  // To a sender.
  Want,     // the Offer that came from `slot` has met the buffer numbered `sequence`
  Grant,    // the buffer in `slot` holds `total` bytes; the body, if any, is a Placement and a packed key
  Overrun,  // a message of `total` bytes met a buffer of `size`
  ReceiverClosed,
  // To a flow.
  Sync,    // asks for a Synced with the same `sequence`,
  Synced,  // which says that all before it was taken in, and that no earlier put is still on its way
};

struct Record {
  RecordKind kind{};
  uint8_t unused = 0;
  uint16_t slot = 0;
  uint32_t channel = 0;
  uint32_t body = 0;
  int32_t tag = 0;
  uint32_t total = 0;
  uint32_t offset = 0;
  uint32_t size = 0;
  uint32_t sequence = 0;  // on a Message or an Offer, its number in the channel
};

// An Envelope and a Record leave UCX's own header room within the 64 bytes that any NIC sends inline.
static_assert(sizeof(Envelope) == 16 && sizeof(Record) == 32);

struct Heading {
  Envelope envelope;
  Record record;
};

struct Placement {
  uint64_t address;
  uint32_t region;  // names the key, so that it is unpacked once
  uint32_t onGpu;
};

// Returns the end of the copy. std::ranges::copy would do, but compiles to a loop several times slower.
inline std::byte* copyBytes(Bytes bytes, std::byte* target) {
  if (!bytes.empty()) std::memcpy(target, bytes.data(), bytes.size());
  return target + bytes.size();
}

// Copies a T off the front; false if there is too little.
template <class T>
bool take(Bytes& bytes, T& object) {
  if (bytes.size() < sizeof object) return false;
  std::memcpy(&object, bytes.data(), sizeof object);
  bytes = bytes.subspan(sizeof object);
  return true;
}

// Whether a record, with `available` bytes behind it, makes sense by itself.
inline bool isSound(const Record& record, size_t available) {
  if (record.kind > RecordKind::Synced || record.body > available) return false;
  switch (record.kind) {
    case RecordKind::Message:
    case RecordKind::Offer:
    case RecordKind::Fill:
    case RecordKind::Placed:
      return record.total <= INT32_MAX && uint64_t{record.offset} + record.size <= record.total &&
             record.body <= record.size;
    default:
      return true;
  }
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

}  // namespace nccl_ucx::ucx
