#include "proto/path/pieces.h"

#include <thread>

#include "proto/path/ordered_copy.h"
#include "proto/path/transport.h"

namespace nccl_ucx::proto {

std::byte* Coder::encode(Record& record, Bytes bytes, std::byte* start, const std::byte* limit) {
  std::byte* const body = start + sizeof record;
  if (bytes.size() < kSmallestCoded || body >= limit) return nullptr;
  const size_t size = codec_.encode(bytes, {body, std::min<size_t>(limit - body, bytes.size() - 1)});
  if (size == 0) return nullptr;
  record.body = size;
  return copyBytes(bytesOf(record), start) + size;
}

bool Coder::write(const Record& record, Bytes body, std::byte* target, bool inOrder) {
  if (record.body < record.value) {
    const std::span decoded(inOrder ? room_.get() : target, record.value);
    if (!codec_.decode(body, decoded)) return false;
    if (!inOrder) return true;
    body = decoded;
  }
  inOrder ? copyInOrder(body, target) : void(copyBytes(body, target));
  return true;
}

Bytes Coder::read(const Record& record, Bytes body) {
  if (record.body == record.value) return body;
  if (!write(record, body, room_.get(), false)) rejectCode();
  return {room_.get(), record.value};
}

// Coded pieces share a packet for as long as one like the last would fit.
bool Endpoint::putPieces(Pieces& pieces, Coder& coder) {
  Record& next = pieces.next.record;
  const uint32_t pieceSize = next.value;
  const auto front = [&] { return pieces.bytes.first(std::min<size_t>(pieceSize, pieces.bytes.size())); };
  const auto advance = [&](const Record& sent) {
    pieces.bytes = pieces.bytes.subspan(sent.value);
    next.offset += sent.value;
    std::atomic_ref(*pieces.wireBytes).fetch_add(sent.body, std::memory_order_relaxed);
  };
  while (!pieces.bytes.empty()) {
    if (!isWritable()) return false;
    std::byte* const start = coder.room().data();
    std::byte* const limit = start + std::min<size_t>(kLargestBatch, sizeof next + pieceSize);
    std::byte* end = start;
    for (Record coded = next; pieces.compresses && end + coded.body < limit && !pieces.bytes.empty();) {
      coded = next;
      coded.value = front().size();
      std::byte* const after = coder.encode(coded, front(), end, limit);
      if (!after) break;
      end = after;
      advance(coded);
    }
    if (end != start) {
      if (!send(bytesOf(pieces.next.envelope), {start, end}, 0)) return false;
      continue;
    }
    PacketHead raw = pieces.next;
    raw.record.body = raw.record.value = front().size();
    if (!send(bytesOf(raw), front(), 0)) return false;
    advance(raw.record);
  }
  return true;
}

uint32_t Landings::add(Set& set) {
  const std::lock_guard lock(mutex_);
  return sets_.add(set);
}

void Landings::remove(uint32_t set) {
  const std::lock_guard lock(mutex_);
  sets_.remove(set);
}

void Landings::open(Set& set, uint32_t number, const Landing& posted) {
  const std::lock_guard lock(mutex_);
  while (set.used <= number) set.all[set.used++] = {};
  set.all[number] = posted;
}

void Landings::close(Landing& landing) {
  std::unique_lock lock(mutex_);
  landing.data = nullptr;
  while (landing.writers > 0) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
}

std::optional<uint32_t> Landings::confirm(Landing& landing, uint32_t bytes) {
  const std::lock_guard lock(mutex_);
  return landing.bytes < bytes ? std::nullopt : std::optional(std::exchange(landing.wireBytes, 0));
}

bool Landings::write(const Record& piece, Bytes body, Coder& coder) {
  std::unique_lock lock(mutex_);
  Set* const set = sets_.find(piece.connection);
  if (!set) return true;
  if (piece.size >= set->used) return false;
  Landing& landing = set->all[piece.size];
  if (!landing.data || landing.message != piece.message) return true;
  if (uint64_t{piece.offset} + piece.value > landing.capacity) return false;
  std::byte* const target = landing.data + piece.offset;
  ++landing.writers;
  lock.unlock();
  const bool isWhole = coder.write(piece, body, target, landing.inOrder);
  lock.lock();
  --landing.writers;
  landing.bytes = std::min<uint64_t>(uint64_t{landing.bytes} + piece.value, UINT32_MAX);
  landing.wireBytes += piece.body;
  return isWhole;
}

bool Landings::writePacket(Bytes packet, Coder& coder) {
  Envelope envelope{};
  bool isWritten = take(packet, envelope) && !packet.empty();
  const auto land = [&](const Record& record, Bytes body) {
    isWritten = isWritten && record.kind == RecordKind::Piece && write(record, body, coder);
  };
  return isWritten && forEachRecord(packet, land) && isWritten;
}

}  // namespace nccl_ucx::proto
