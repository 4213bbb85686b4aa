#include "proto/path/writer.h"

#include <algorithm>
#include <atomic>

namespace nccl_ucx::proto {
namespace {

// On TCP the end of a put rides in its record, and travels while UCX acknowledges the rest.
constexpr uint32_t kTailSize = 8 << 10;
constexpr uint32_t kMostSharing = 8;
constexpr uint32_t kSmallestBatch = 256 << 10;
constexpr size_t kMostAcksInPacket = 16;

bool isPut(const Stripe& stripe) {
  return stripe.kind <= RecordKind::Placed;
}

uint32_t nextTurnOf(const Stripe& stripe) {
  return std::min(stripe.end - stripe.cursor, isPut(stripe) ? kTurnSize : stripe.pieceSize);
}

}  // namespace

Writer::Writer(PathContext& context, Pace& pace, const oob::PortInfo& local, const oob::PortInfo& remote,
               bool isBulk)
    : context_(context),
      pace_(pace),
      isTcp_(local.isTcp()),
      isDirect_(local.isDirect()),
      timesCopies_(isTcp_ && isBulk),
      awaitsAcks_(!isTcp_ && (local.failover || !isDirect_)),
      packetRoom_(std::min<uint32_t>({local.sendSegment, remote.receiveSegment,
                                      kLargestPiece + static_cast<uint32_t>(sizeof(PacketHead))})),
      log_(context.chunks, local.canResume()) {
  acks_.reserve(kMostAcksInPacket);
}

void Writer::post(const Record& record, Bytes body) {
  copyBytes(body, copyBytes(bytesOf(record), log_.reserve(sizeof record + body.size())));
  log_.commit(sizeof record + body.size());
  if (record.kind <= RecordKind::Close) lastNeeded_ = log_.posted();
}

void Writer::postAck(const Record& ack) {
  const auto earlier = std::ranges::find(acks_, ack.connection, &Record::connection);
  earlier == acks_.end() ? acks_.push_back(ack) : void(*earlier = ack);
}

void Writer::abandonStripesOf(const StripeOwner& sender) {
  stripes_.extractAll([&](const Stripe& stripe) { return stripe.message->sender == &sender; },
                      [](Stripe& stripe) {
                        stripe.state = Stripe::State::Abandoned;
                        if (stripe.turns == 0) stripe.message->sender->onStripeReleased(stripe);
                      });
}

Record Writer::recordFor(const Stripe& stripe, RecordKind kind, uint32_t value, uint32_t body) {
  const OutgoingMessage& message = *stripe.message;
  Record record{kind,          0,     0,   0, message.sender->receiver, message.id, message.size,
                stripe.cursor, value, body};
  const bool isLast = stripe.cursor + record.bytes() == stripe.end;
  // A long stripe asks before it has taken every turn, or it would wait for the receiver's tick.
  const bool freesTurns = isLast || isDirect_ || (nextTurn_ + 1) % (turns_.size() / 4) == 0;
  record.wantsAck = kind == RecordKind::Placed || (isLast && stripe.wantsAck) || (awaitsAcks_ && freesTurns);
  return record;
}

// For a record that has just been posted.
void Writer::addTurn(Stripe& stripe, const Record& record, uint32_t placed, bool compresses) {
  const bool isInPieces = record.kind == RecordKind::Placed;
  onPosted(record.bytes());
  stripe.record = log_.posted();
  const uint32_t timed = isTcp_ && isPut(stripe) ? record.bytes() : 0;
  turn(nextTurn_++) = {&stripe, stripe.record, stripe.cursor, placed, record.wireBytes(),
                       timed,   isInPieces,    compresses};
  if (timed > 0) pace_.onTaken(timed);
  if (isTcp_) lastOwed_ = stripe.record;
  placedBytes_ += placed;
  ++stripe.message->sender->recordsWritten;
  ++stripe.turns;
  stripe.cursor += record.bytes();
  if (stripe.cursor == stripe.end) stripe.state = Stripe::State::Taken;
}

bool Writer::write(const Target& target) {
  do {
    if (!writePuts(target)) return false;
    while (log_.written() != log_.posted() || !acks_.empty()) {
      if (!writePacket(target)) return false;
    }
    // Those that wait meanwhile can share the next packet.
    if (!stripes_.empty() && !target.endpoint.isWritable()) return false;
    if (!stripes_.empty()) settle(target.endpoint.completed());
  } while (take());
  return true;
}

// Takes the turns whose records will share one packet. On TCP that saves both sides system calls.
bool Writer::take() {
  // Credits can return while acknowledgements do not.
  const size_t mostHeld = 2 * context_.worker.settings.eagerWindow + (1 << 20);
  const uint32_t first = nextTurn_;
  const size_t placedBefore = placedBytes_;
  size_t packet = sizeof(Envelope);
  const auto fits = [&](const Stripe& next, size_t records, size_t placed) {
    if (nextTurn_ - oldestTurn_ + records > turns_.size()) return false;
    if (!isPut(next))
      return packet + sizeof(Record) + nextTurnOf(next) <= std::min(kLargestBatch, packetRoom_);
    return nextTurn_ - first + records <= (isDirect_ ? 2 : kMostSharing) &&
           placedBytes_ - placedBefore + placed + nextTurnOf(next) <= kLargestShared;
  };
  if (stripes_.empty() || nextTurn_ - oldestTurn_ == turns_.size() || log_.heldBytes() > mostHeld ||
      (isPut(stripes_.front()) && placedBytes_ > pace_.putWindow()))
    return false;
  do {
    Stripe& stripe = stripes_.front();
    const uint32_t start = stripe.cursor;
    if (isPut(stripe)) {
      takePut(stripe, !stripe.next || !isPut(*stripe.next) || !fits(*stripe.next, 2, nextTurnOf(stripe)));
      packet += sizeof(Record);
    } else {
      packet += takeCopy(stripe);
    }
    if (stripe.state == Stripe::State::Taken) {
      stripes_.pop();
    } else if (start / kTurnSize != stripe.cursor / kTurnSize) {
      stripes_.push(stripes_.pop());
    }
  } while (!stripes_.empty() && fits(stripes_.front(), 1, 0));
  return true;
}

// Returns what it takes of a packet.
uint32_t Writer::takeCopy(Stripe& stripe) {
  const Bytes bytes(stripe.message->data + stripe.cursor, nextTurnOf(stripe));
  Record record = recordFor(stripe, stripe.kind, bytes.size(), bytes.size());
  std::byte* const start = log_.reserve(sizeof record + bytes.size());
  std::byte* const limit = start + sizeof record + bytes.size();
  const bool endsBatch = timesCopies_ && timed_.bytes == 0 && filling_.bytes + bytes.size() >= kSmallestBatch;
  filling_.bytes += bytes.size();
  record.wantsAck |= endsBatch;
  if (endsBatch) pace_.onTaken(filling_.bytes);
  if (!pace_.compresses(bytes) || !context_.worker.coder.encode(record, bytes, start, limit))
    copyBytes(bytes, copyBytes(bytesOf(record), start));
  log_.commit(sizeof record + record.body);
  filling_.wireBytes += record.body;
  filling_.record = log_.posted();
  if (endsBatch) timed_ = std::exchange(filling_, {});
  addTurn(stripe, record, 0);
  return sizeof record + record.body;
}

void Writer::takePut(Stripe& stripe, bool isLast) {
  const uint32_t size = nextTurnOf(stripe);
  const uint32_t longestTail = std::min(kTailSize, packetRoom_ / 2);
  const bool compresses = pace_.compresses({stripe.message->data + stripe.cursor, size});
  const RecordKind kind = compresses ? RecordKind::Placed : stripe.kind;
  const bool hasTail = isTcp_ && isLast && kind == RecordKind::Put && size > longestTail;
  const uint32_t tail = hasTail ? longestTail : 0;
  const Record record = recordFor(stripe, kind, size - tail, tail);
  post(record, {stripe.message->data + stripe.cursor + size - tail, tail});
  addTurn(stripe, record, size - tail, compresses);
}

bool Writer::writePuts(const Target& target) {
  while (nextPut_ != nextTurn_) {
    const Turn& next = turn(nextPut_);
    if (next.placed == 0) {
      ++nextPut_;
    } else if (!(next.isInPieces ? writePieces(target) : writePut(target))) {
      return false;
    }
  }
  return true;
}

// On TCP, turns whose buffers adjoin at the receiver share the put.
bool Writer::writePut(const Target& target) {
  const auto addressOf = [](const Turn& each) { return each.stripe->message->placement[0] + each.offset; };
  const Turn& first = turn(nextPut_);
  const size_t link = target.link < 0 ? first.stripe->rail : target.link;
  std::array<Payload, kMaxPutParts> parts;
  uint32_t count = 0;
  for (uint64_t end = addressOf(first);
       count < (isTcp_ ? parts.size() : 1) && nextPut_ + count != nextTurn_;) {
    const Turn& next = turn(nextPut_ + count);
    const OutgoingMessage& message = *next.stripe->message;
    if (next.isInPieces || next.placed == 0 || addressOf(next) != end) break;
    parts[count++] = {{message.data + next.offset, next.placed}, message.memory->keys[link].local};
    end += next.placed;
  }
  const uint64_t key = isTcp_ ? 0 : first.stripe->message->placement[1 + link];
  if (!target.endpoint.put({parts.data(), count}, addressOf(first), key)) return false;
  nextPut_ += count;
  return true;
}

bool Writer::writePieces(const Target& target) {
  Turn& next = turn(nextPut_);
  const OutgoingMessage& message = *next.stripe->message;
  const uint32_t offset = next.offset + piecesWritten_;
  const Record piece{.kind = RecordKind::Piece,
                     .connection = static_cast<uint32_t>(message.placement[1] >> 32),
                     .message = message.id,
                     .size = static_cast<uint32_t>(message.placement[1]),
                     .offset = offset,
                     .value = next.stripe->pieceSize};
  Pieces pieces{{{target.path, context_.credits.granted}, piece},
                {message.data + offset, next.placed - piecesWritten_},
                next.compresses,
                &next.wireBytes};
  const bool isWritten = target.endpoint.putPieces(pieces, context_.worker.coder);
  piecesWritten_ = isWritten ? 0 : next.placed - pieces.bytes.size();
  nextPut_ += isWritten;
  return isWritten;
}

bool Writer::writePacket(const Target& target) {
  const size_t room = isDirect_ ? kLargestTracked : std::min(kLargestBatch, packetRoom_);
  const size_t acks = std::min({acks_.size(), kMostAcksInPacket, (room - sizeof(Envelope)) / sizeof(Record)});
  std::array<std::byte, sizeof(Envelope) + kMostAcksInPacket * sizeof(Record)> head;
  std::byte* const end =
      copyBytes(std::as_bytes(std::span(acks_).last(acks)),
                copyBytes(bytesOf(Envelope{target.path, context_.credits.granted}), head.data()));
  // Records wait for all the acknowledgements, which a Close relies on.
  const RecordLog::Span records =
      acks < acks_.size() ? RecordLog::Span() : log_.unwritten(room - (end - head.data()), acks == 0);
  if (!target.endpoint.send({head.data(), end}, records.bytes, log_.written() + records.records))
    return false;
  context_.credits.announced = context_.credits.granted;
  acks_.resize(acks_.size() - acks);
  log_.markWritten(records);
  return true;
}

void Writer::release(Turn& turn) {
  Stripe& stripe = *turn.stripe;
  placedBytes_ -= turn.placed;
  const uint32_t wireBytes = std::atomic_ref(turn.wireBytes).load(std::memory_order_relaxed);
  stripe.wireBytes += wireBytes;
  if (turn.timedBytes > 0) pace_.onDelivered(turn.timedBytes, wireBytes);
  ++oldestTurn_;
  if (--stripe.turns == 0 && stripe.state != Stripe::State::Queued)
    stripe.message->sender->onStripeReleased(stripe);
}

void Writer::settle(uint64_t completed) {
  completed = std::max(completed, log_.acknowledged());
  while (oldestTurn_ != nextTurn_) {
    Turn& oldest = turn(oldestTurn_);
    if (oldest.record > (awaitsAcks_ || oldest.isInPieces ? log_.acknowledged() : completed)) return;
    release(oldest);
  }
}

bool Writer::acknowledge(uint64_t count) {
  if (count <= log_.acknowledged() || count > log_.written()) return false;
  log_.acknowledge(count);
  if (timed_.bytes > 0 && count >= timed_.record)
    pace_.onDelivered(std::exchange(timed_.bytes, 0), timed_.wireBytes);
  return true;
}

// A put whose turn has been released is known to have landed. All others are made again.
void Writer::rewind() {
  settle(0);
  log_.rewind();
  acks_.clear();
  nextPut_ = oldestTurn_;
  piecesWritten_ = 0;
}

void Writer::close(bool countsAsSent) {
  const uint64_t sent = countsAsSent && isTcp_ ? log_.written() : 0;
  while (!stripes_.empty()) abandonStripesOf(*stripes_.front().message->sender);
  while (oldestTurn_ != nextTurn_) {
    Turn& oldest = turn(oldestTurn_);
    if (oldest.record > sent && oldest.stripe->state == Stripe::State::Taken)
      oldest.stripe->state = Stripe::State::Lost;
    release(oldest);
  }
  nextPut_ = nextTurn_;
  log_.clear();
}

}  // namespace nccl_ucx::proto
