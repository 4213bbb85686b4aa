#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "base/connection.h"
#include "base/id_table.h"
#include "codec/codec.h"
#include "proto/path/records.h"

// A put that the plugin makes by itself, where UCX's will not do: it may be compressed, and it can land in
// order. Each piece names its place and is coded on its own, so any thread that serves a socket can make or
// take one.
namespace nccl_ucx::proto {

// What the kernel hands a NIC, or loopback, as one packet.
inline constexpr uint32_t kLargestBatch = 65000;
// Coding less than this costs more time than it saves on any link.
inline constexpr uint32_t kSmallestCoded = 4 << 10;

[[noreturn, gnu::cold, gnu::noinline]] inline void rejectCode() {
  throw Error(Status::Remote, "it sent a compressed piece that is damaged or does not fit its buffer");
}

// One thread's codec, with room for a packet.
class Coder {
 public:
  bool mayShrink(Bytes bytes) const { return codec_.mayShrink(bytes); }
  // Fills in the record's body, and writes both. Returns the end, or null if the bytes do not shrink to fit.
  std::byte* encode(Record& record, Bytes bytes, std::byte* start, const std::byte* limit);
  // Writes the bytes of a Copy, Eager or Piece record. False if their code is damaged.
  [[nodiscard]] bool write(const Record& record, Bytes body, std::byte* target, bool inOrder);
  // Those bytes, which last until the next call. Throws if their code is damaged.
  Bytes read(const Record& record, Bytes body);
  std::span<std::byte> room() { return {room_.get(), kLargestPiece}; }

 private:
  codec::Codec codec_;
  const std::unique_ptr<std::byte[]> room_ = std::make_unique_for_overwrite<std::byte[]>(kLargestPiece);
};

// Bytes that have yet to be sent.
struct Pieces {
  PacketHead next;  // its `value` is the size of a piece
  Bytes bytes;
  bool compresses;
  uint32_t* wireBytes;  // counts what they take, atomically
};

// A posted buffer that pieces may be written to.
struct Landing {
  std::byte* data;  // null while it is closed
  MessageId message;
  uint32_t capacity;
  uint32_t bytes;  // that have landed, some perhaps twice
  uint32_t wireBytes;
  uint16_t writers;
  bool inOrder;
};

// The landings of one worker's connections. Any thread may call.
class Landings {
 public:
  // One connection's. Those beyond `used` stay untouched memory.
  struct Set {
    uint32_t used = 0;
    std::array<Landing, kMaxSends> all;
  };

  // Its landings must be closed.
  uint32_t add(Set& set);
  void remove(uint32_t set);

  void open(Set& set, uint32_t number, const Landing& posted);
  // Nothing writes to its buffer afterwards.
  void close(Landing& landing);
  // Empty unless that many bytes have landed. Else what its pieces have taken since the last call.
  std::optional<uint32_t> confirm(Landing& landing, uint32_t bytes);

  // False if the piece is damaged or does not fit. One for a landing that has closed is dropped.
  [[nodiscard]] bool write(const Record& piece, Bytes body, Coder& coder);
  // The same for a packet. False too if it holds anything else.
  [[nodiscard]] bool writePacket(Bytes packet, Coder& coder);

 private:
  std::mutex mutex_;
  IdTable<Set> sets_;
};

}  // namespace nccl_ucx::proto
