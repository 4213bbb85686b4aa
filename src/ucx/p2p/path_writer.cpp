// How a path turns its queues into packets and puts.

#include <algorithm>

#include "ucx/p2p/path.h"

namespace nccl_ucx::ucx::p2p {
namespace {

// After this much a stripe lets the others on its path have a turn. It also bounds what an abort waits for.
constexpr uint32_t kTurnSize = 4 << 20;
constexpr uint32_t kMostSharing = 8;
// On RDMA, a put of up to this much may hold up the completion message of the one before it.
constexpr uint32_t kLargestPaired = 64 << 10;
constexpr uint32_t kSmallestMtu = 1024;

Record recordFor(const Stripe& stripe, uint32_t body) {
  const OutgoingMessage& message = *stripe.message;
  return {.kind = message.mode == OutgoingMessage::Mode::Eager ? RecordKind::Eager : RecordKind::Data,
          .wantsAck = stripe.wantsAck && stripe.cursor + stripe.placed + body == stripe.end,
          .connection = message.sender->receiver,
          .message = message.id,
          .size = message.size,
          .offset = stripe.cursor,
          .value = stripe.placed,
          .body = body};
}

Bytes nextPiece(const Stripe& stripe) {
  return {stripe.message->data + stripe.cursor, std::min(stripe.pieceSize, stripe.end - stripe.cursor)};
}

bool fitsBatch(const Stripe& stripe) {
  return stripe.pieceSize <= kLargestSmall && stripe.message->mode != OutgoingMessage::Mode::Put &&
         !stripe.message->memory->staging;
}

}  // namespace

Payload Path::payloadOf(const Stripe& stripe, uint32_t skipped, size_t size) const {
  return {{stripe.message->data + stripe.cursor + skipped, size},
          stripe.message->memory->keys[linkOf(stripe)].local};
}

void Path::remember(Bytes packet, Bytes payload) {
  log_->append(packet.subspan(sizeof(Envelope)), payload);
}

// Each of these returns false if the endpoint is full.
bool Path::write() {
  if (hello_ == Hello::Due && !writeHello()) return false;
  if (state_ != State::Open) return true;
  while (!control_.empty()) {
    if (!writeControl()) return false;
  }
  while (!stripes_.empty() || !placed_.empty()) {
    if (stripes_.empty() && completionsMayWait()) break;
    const bool written =
        placed_.empty() || putMayFollow() ? writeStripe(stripes_.front()) : writeCompletions();
    if (!written) return false;
  }
  if (trackerDue_) {
    if (!endpoint_->sendTracked(bytesOf(envelope()), {})) return false;
    trackerDue_ = false;
    ++tracked_;
  }
  return true;
}

bool Path::writeStripe(Stripe& stripe) {
  if (stripe.message->mode == OutgoingMessage::Mode::Put) return writePut();
  if (stripe.message->memory->staging || copiesAll_) return writeCopy(stripe);
  // A helper thread would read the batch later, when its room has been used again.
  const bool shares = isTcp_ && name_.index == 0 && fitsBatch(stripe) &&
                      sizeof(PacketHead) + sizeof(Record) + stripe.pieceSize <= batchCapacity_;
  return shares ? writeBatch() : writePiece(stripe);
}

bool Path::writeHello() {
  if (!endpoint_->send(bytesOf(PacketHead{envelope(), {.kind = RecordKind::Hello}}))) return false;
  hello_ = Hello::Sent;
  return true;
}

bool Path::writeControl() {
  size_t size = 0;
  uint32_t counted = 0;
  for (Record record; size < control_.size(); size += sizeof record + record.body) {
    std::memcpy(&record, &control_[size], sizeof record);
    if (sizeof(Envelope) + size + sizeof record + record.body > batchCapacity_) break;
    counted += isCounted(record);
  }
  std::byte* const packet = context_.packet.get();
  std::byte* const end = copyBytes({control_.data(), size}, copyBytes(bytesOf(envelope()), packet));
  if (!endpoint_->send({packet, end})) return false;
  peer_.window.markAnnounced();
  if (log_) {
    forEachRecord({control_.data(), size}, [&](const Record& record, Bytes body) {
      if (isCounted(record)) log_->append(bytesOf(record), body);
    });
  }
  control_.erase(control_.begin(), control_.begin() + static_cast<ptrdiff_t>(size));
  postedRecords_ -= counted;
  sent_ += counted;
  return true;
}

// On TCP a write costs microseconds, so small pieces share one. An acknowledgement rides along for nothing.
bool Path::writeBatch() {
  if (!endpoint_->isWritable()) return false;
  std::byte* const start = log_ ? log_->reserve(batchCapacity_) : context_.packet.get();
  std::byte* end = start;
  const PacketHead head{envelope(), acknowledgement()};
  const Bytes leading =
      bytesOf(head).first(name_.role == oob::PathRole::Small ? sizeof head : sizeof(Envelope));
  ++tracked_;
  while (!stripes_.empty() && fitsBatch(stripes_.front())) {
    Stripe& stripe = stripes_.front();
    const Bytes piece = nextPiece(stripe);
    if (end + leading.size() + sizeof(Record) + piece.size() > start + batchCapacity_) break;
    end = copyBytes(piece, copyBytes(bytesOf(recordFor(stripe, piece.size())), end));
    markWritten(stripes_, piece.size());
  }
  if (log_) log_->commit(end - start);
  return endpoint_->sendTracked(leading, {{start, end}});
}

bool Path::writePiece(Stripe& stripe) {
  const Payload payload = payloadOf(stripe, 0, nextPiece(stripe).size());
  const PacketHead head{envelope(), recordFor(stripe, payload.bytes.size())};
  if (!endpoint_->sendTracked(bytesOf(head), payload)) return false;
  if (log_) remember(bytesOf(head), payload.bytes);
  ++tracked_;
  markWritten(stripes_, payload.bytes.size());
  return true;
}

// UCX copies this packet at once and cannot track it, so the next one that is tracked covers it.
bool Path::writeCopy(Stripe& stripe) {
  if (!endpoint_->isWritable()) return false;
  const Bytes piece = nextPiece(stripe);
  std::byte* const packet = context_.packet.get();
  std::byte* const body = copyBytes(bytesOf(PacketHead{envelope(), recordFor(stripe, piece.size())}), packet);
  stripe.message->memory->read(piece, body);
  if (!endpoint_->send({packet, body + piece.size()})) return false;
  if (log_) remember({packet, body}, {body, piece.size()});
  trackerDue_ = true;
  markWritten(stripes_, piece.size());
  stripe.mark = tracked_ + 1;
  return true;
}

// On RDMA the records of two puts fit the head of one packet.
bool Path::completionsMayWait() const {
  return !isTcp_ && placedCount_ == 1 && placed_.front().message->completionMayWait &&
         placed_.front().state == Stripe::State::Queued;
}

// Puts that are ready together share one completion message, which on TCP saves both sides a system call, and
// on RDMA a work request.
bool Path::putMayFollow() const {
  if (stripes_.empty() || stripes_.front().message->mode != OutgoingMessage::Mode::Put) return false;
  const Stripe& next = stripes_.front();
  if (!isTcp_) return completionsMayWait() || (placedCount_ == 1 && next.size <= kLargestPaired);
  return !tailDue_ && placedCount_ < kMostSharing &&
         placedBytes_ + (next.end - next.cursor) <= kLargestShared;
}

// Messages whose buffers adjoin at the receiver share the put too.
bool Path::writePut() {
  if (isTcp_ && !endpoint_->isWritable()) return false;
  const auto addressOf = [](const Stripe& stripe) { return stripe.message->placement[0] + stripe.cursor; };
  const uint64_t address = addressOf(stripes_.front());
  const uint64_t key = stripes_.front().message->placement[1 + linkOf(stripes_.front())];
  std::array<Payload, kMaxPutParts> parts;
  std::array<Stripe*, kMaxPutParts> taken;
  size_t count = 0;
  uint32_t size = 0;
  do {
    Stripe& stripe = *(taken[count] = &stripes_.pop());
    stripe.placed = std::min(stripe.end - stripe.cursor, kTurnSize);
    parts[count++] = payloadOf(stripe, 0, stripe.placed);
    size += stripe.placed;
    placedBytes_ += stripe.placed;
    ++placedCount_;
  } while (isTcp_ && count < kMaxPutParts && putMayFollow() && addressOf(stripes_.front()) == address + size);
  if (isTcp_ && !putMayFollow() && taken[count - 1]->placed > tailSize_) {
    taken[count - 1]->placed -= tailSize_;
    parts[count - 1].bytes = parts[count - 1].bytes.first(taken[count - 1]->placed);
    tailDue_ = taken[count - 1];
  }
  if (endpoint_->put({parts.data(), count}, address, key)) {
    for (size_t i = 0; i < count; ++i) placed_.push(*taken[i]);
    return true;
  }
  placedBytes_ -= size;
  placedCount_ -= count;
  tailDue_ = nullptr;
  while (count > 0) {
    taken[--count]->placed = 0;
    stripes_.pushFront(*taken[count]);
  }
  return false;
}

// They stay behind their puts, because all take one endpoint.
bool Path::writeCompletions() {
  std::byte* const packet = context_.packet.get();
  std::byte* end = copyBytes(bytesOf(envelope()), packet);
  const auto tailOf = [&](const Stripe& stripe) { return &stripe == tailDue_ ? tailSize_ : 0; };
  placed_.forEach(
      [&](const Stripe& stripe) { end = copyBytes(bytesOf(recordFor(stripe, tailOf(stripe))), end); });
  const Payload tail = tailDue_ ? payloadOf(*tailDue_, tailDue_->placed, tailSize_) : Payload{};
  if (!endpoint_->sendTracked({packet, end}, tail)) return false;
  if (log_) remember({packet, end}, tail.bytes);
  ++tracked_;
  while (!placed_.empty())
    markWritten(placed_, std::exchange(placed_.front().placed, 0) + tailOf(placed_.front()));
  placedBytes_ = placedCount_ = 0;
  tailDue_ = nullptr;
  return true;
}

// For the stripe at the front of that queue, of which one more record has been written.
void Path::markWritten(Queue<Stripe>& from, uint32_t size) {
  Stripe& stripe = from.pop();
  peer_.window.markAnnounced();
  ++stripe.message->sender->recordsWritten;
  stripe.record = lastData_ = ++sent_;
  if (size > kSmallestMtu) lastLarge_ = sent_;
  stripe.mark = tracked_;
  stripe.started = true;
  const uint32_t start = std::exchange(stripe.cursor, stripe.cursor + size);
  if (stripe.cursor == stripe.end) stripe.state = Stripe::State::Written;
  if (stripe.state != Stripe::State::Queued) {
    inFlight_.push(stripe);
  } else if (start / kTurnSize != stripe.cursor / kTurnSize) {
    stripes_.push(stripe);
  } else {
    stripes_.pushFront(stripe);
  }
}

}  // namespace nccl_ucx::ucx::p2p
