#include "ucx/p2p/path.h"

#include <algorithm>

namespace nccl_ucx::ucx::p2p {
namespace {

// After this much a stripe lets the others on its path have a turn. It also bounds what an abort waits for.
constexpr uint32_t kTurnSize = 4 << 20;
constexpr uint32_t kMostSharing = 8;
// On TCP, the end of the last put rides in the completion message.
constexpr uint32_t kTailSize = 8 << 10;
constexpr uint32_t kSmallestMtu = 1024;
// Room for a few hundred records, so that the data path need not allocate.
constexpr size_t kControlReserve = 16 << 10;

bool isCounted(const Record& record) {
  return record.kind < RecordKind::Ack;
}

Record recordFor(const Stripe& stripe, uint32_t body) {
  const OutgoingMessage& message = *stripe.message;
  return {.kind = message.mode == OutgoingMessage::Mode::Eager ? RecordKind::Eager : RecordKind::Data,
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

Payload payloadOf(const Stripe& stripe, uint32_t skipped, size_t size) {
  return {{stripe.message->data + stripe.cursor + skipped, size},
          stripe.message->memory->keys[stripe.rail].local};
}

bool fitsBatch(const Stripe& stripe) {
  return stripe.pieceSize <= kLargestSmall && stripe.message->mode != OutgoingMessage::Mode::Put &&
         !stripe.message->memory->staging;
}

}  // namespace

Path::Path(PathContext& context, Owner& owner, Peer& peer, const oob::PathName& name,
           const oob::PortInfo& local, const oob::PortInfo& remote)
    : context_(context),
      owner_(owner),
      peer_(peer),
      name_(name),
      isTcp_(local.isTcp()),
      copiesAll_(!isTcp_ && !local.canPut),
      batchCapacity_(std::min({local.sendSegment, remote.receiveSegment, kLargestBatch})),
      tailSize_(std::min(kTailSize, batchCapacity_ / 2)) {
  if (name.role == oob::PathRole::Control) control_.reserve(kControlReserve);
}

Path::~Path() {
  close();
}

void Path::open() {
  if (state_ != State::Unused) return;
  endpoint_ = context_.transport.openEndpoint(name_, peer_.roundTrip, *this);
  id_ = context_.paths.add(*this);
  state_ = State::Offered;
  sendAddress();
}

void Path::sendAddress() {
  owner_.sendAddress({{}, name_, id_, state_ != State::Offered, endpoint_->address()});
}

void Path::repeatAddress() {
  if (state_ == State::Offered || state_ == State::Connected) sendAddress();
}

// Nothing is sent until both sides have connected: a queue pair that is not ready drops packets in silence.
// If both sides offer at once, each answers the other's offer.
void Path::onAddress(const oob::EndpointAddress& frame) {
  if (state_ == State::Ended) return;
  if (state_ == State::Unused) {
    endpoint_ = context_.transport.openEndpoint(name_, peer_.roundTrip, *this);
    id_ = context_.paths.add(*this);
  }
  if (state_ < State::Connected) {
    remoteId_ = frame.pathId;
    state_ = State::Connected;
    endpoint_->connect(frame.address);
  }
  if (!frame.connected) return sendAddress();
  if (hello_ == Hello::NotYet) hello_ = Hello::Due;
  schedule();
}

void Path::onHello() {
  if (state_ != State::Connected) return;
  state_ = State::Open;
  if (hello_ == Hello::NotYet) hello_ = Hello::Due;
  schedule();
}

void Path::onError(Status status, const char* what) {
  if (std::exchange(state_, State::Ended) != State::Ended) owner_.onPathError(*this, status, what);
}

void Path::close() {
  state_ = State::Ended;
  if (endpoint_) settle();
  endpoint_.reset();
  context_.paths.remove(std::exchange(id_, 0));
  if (std::exchange(scheduled, false)) context_.scheduled.remove(*this);
  control_ = {};
  for (Queue<Stripe>* queue : {&inFlight_, &placed_, &stripes_}) {
    while (!queue->empty()) {
      Stripe& stripe = queue->pop();
      stripe.message->sender->onStripeReleased(stripe);
    }
  }
}

void Path::post(const Record& record, Bytes body) {
  if (state_ == State::Ended) return;
  const Bytes head = bytesOf(record);
  control_.insert(control_.end(), head.begin(), head.end());
  control_.insert(control_.end(), body.begin(), body.end());
  postedRecords_ += isCounted(record);
  if (record.kind == RecordKind::Open) lastData_ = sent_ + postedRecords_;
  schedule();
}

// A put that has begun still gets its completion message, which tells a closing receiver that it has ended.
void Path::abandonStripesOf(const StripeOwner& sender) {
  const auto abandon = [&](Stripe& stripe) {
    if (stripe.message->sender == &sender) stripe.state = Stripe::State::Abandoned;
    return stripe.message->sender == &sender;
  };
  placed_.forEach(abandon);
  stripes_.extractAll(abandon, [&](Stripe& stripe) {
    if (!stripe.started) return stripe.message->sender->onStripeReleased(stripe);
    inFlight_.push(stripe);
  });
  schedule();
}

bool Path::pump() {
  if (!endpoint_) return false;
  bool blocked = false;
  try {
    blocked = writes_ && state_ != State::Ended && !write();
  } catch (const Error& error) {
    onError(error.status(), error.what());
  }
  settle();
  return blocked && state_ != State::Ended;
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
  return isTcp_ && fitsBatch(stripe) ? writeBatch() : writePiece(stripe);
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
  control_.erase(control_.begin(), control_.begin() + static_cast<ptrdiff_t>(size));
  postedRecords_ -= counted;
  sent_ += counted;
  return true;
}

// On TCP a write costs microseconds, so small pieces share one.
bool Path::writeBatch() {
  if (!endpoint_->isWritable()) return false;
  std::byte* const packet = context_.packet.get();
  std::byte* end = copyBytes(bytesOf(envelope()), packet);
  ++tracked_;
  while (!stripes_.empty() && fitsBatch(stripes_.front())) {
    Stripe& stripe = stripes_.front();
    const Bytes piece = nextPiece(stripe);
    if (end + sizeof(Record) + piece.size() > packet + batchCapacity_) break;
    end = copyBytes(piece, copyBytes(bytesOf(recordFor(stripe, piece.size())), end));
    markWritten(stripes_, piece.size());
  }
  return endpoint_->sendTracked({packet, end}, {});
}

bool Path::writePiece(Stripe& stripe) {
  const Payload payload = payloadOf(stripe, 0, nextPiece(stripe).size());
  const PacketHead head{envelope(), recordFor(stripe, payload.bytes.size())};
  if (!endpoint_->sendTracked(bytesOf(head), payload)) return false;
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

// On TCP every write costs both sides a system call, so puts that are ready together share one completion
// message.
bool Path::putMayFollow() const {
  if (stripes_.empty() || stripes_.front().message->mode != OutgoingMessage::Mode::Put) return false;
  if (!isTcp_) return completionsMayWait();
  const Stripe& next = stripes_.front();
  return !tailDue_ && placedCount_ < kMostSharing &&
         placedBytes_ + (next.end - next.cursor) <= kLargestShared;
}

// Messages whose buffers adjoin at the receiver share the put too.
bool Path::writePut() {
  if (isTcp_ && !endpoint_->isWritable()) return false;
  const auto addressOf = [](const Stripe& stripe) { return stripe.message->placement[0] + stripe.cursor; };
  const uint64_t address = addressOf(stripes_.front());
  const uint64_t key = stripes_.front().message->placement[1 + stripes_.front().rail];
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
  if (!endpoint_->sendTracked({packet, end},
                              tailDue_ ? payloadOf(*tailDue_, tailDue_->placed, tailSize_) : Payload{})) {
    return false;
  }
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
  lastData_ = ++sent_;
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

void Path::settle() {
  while (!inFlight_.empty() && !isBefore(endpoint_->completed(), inFlight_.front().mark)) {
    Stripe& stripe = inFlight_.pop();
    if (stripe.state == Stripe::State::Written) stripe.state = Stripe::State::Delivered;
    stripe.message->sender->onStripeReleased(stripe);
  }
}

void Path::acknowledge(Path& control) {
  if (std::exchange(receivedAtLastAck_, received_) == received_) return;
  control.post({.kind = RecordKind::Ack, .connection = remoteId_, .value = received_});
}

void Path::onAck(uint32_t count) {
  if (!isBefore(acknowledged_, count) || isBefore(sent_, count)) return;
  acknowledged_ = count;
  // Or they would seem to lie ahead once the counts have wrapped.
  for (uint32_t* record : {&lastData_, &lastLarge_}) {
    if (isBefore(*record, count)) *record = count;
  }
}

bool Path::isWaiting() const {
  if (state_ != State::Open) return state_ == State::Offered || state_ == State::Connected;
  return acknowledged_ != sent_ || postedRecords_ > 0 || !stripes_.empty() || !placed_.empty();
}

std::optional<Clock::time_point> Path::checkStall(Clock::time_point now) {
  // What TCP calls complete may only have reached this host's kernel.
  const uint32_t completed = endpoint_ && !isTcp_ ? endpoint_->completed() : 0;
  const uint32_t progress = acknowledged_ + completed + static_cast<uint32_t>(state_);
  if (std::exchange(progressAtLastCheck_, progress) != progress || !isWaiting()) stalledSince_.reset();
  if (!stalledSince_ && isWaiting()) stalledSince_ = now;
  return stalledSince_;
}

}  // namespace nccl_ucx::ucx::p2p
