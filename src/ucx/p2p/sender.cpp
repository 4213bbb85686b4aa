#include "ucx/p2p/sender.h"

#include <algorithm>

namespace nccl_ucx::ucx::p2p {
namespace {

using Mode = OutgoingMessage::Mode;

// Up to here, a copy at the receiver costs less than a put's acknowledgement and completion message.
constexpr uint32_t kLargestCopiedOnTcp = 64 << 10;
// A stream of large messages asks for its CTSs this far ahead, so that it never waits for an RTS.
constexpr uint32_t kCtsLead = 16;

uint32_t packetRoomOf(const std::vector<Rail*>& rails) {
  // A record that is replayed must fit a batch.
  uint32_t room = rails.front()->local().failover ? kLargestBatch : UINT32_MAX;
  for (const Rail* rail : rails)
    room = std::min({room, rail->local().sendSegment, rail->remote().receiveSegment});
  return room - sizeof(PacketHead);
}

// What the rest of an eager stripe costs.
uint32_t creditsFor(const Stripe& stripe) {
  const uint32_t size = stripe.end - stripe.cursor;
  if (size <= stripe.pieceSize) return p2p::creditsFor(size);
  const uint32_t rest = size % stripe.pieceSize;
  return size / stripe.pieceSize * p2p::creditsFor(stripe.pieceSize) + (rest > 0 ? p2p::creditsFor(rest) : 0);
}

}  // namespace

Sender::Sender(IdTable<ConnectionEnd>& ends, Peer& peer, std::vector<Rail*> rails, uint32_t receiverId,
               uint8_t flow)
    : ConnectionEnd(ends, peer, std::move(rails)),
      scheduler_(rails_, flow, peer.roundTrip),
      placementWords_(1 + links().size()),
      packetRoom_(packetRoomOf(rails_)),
      largestCopied_(isTcp()   ? kLargestCopiedOnTcp
                     : direct_ ? packetRoom_
                               : kLargestSmall),
      // With no CTS a sender cannot know that its bytes are bound for a GPU, which the CPU must not touch.
      mayGoEagerly_(std::ranges::none_of(
          rails_, [](Rail* rail) { return rail->local().gpuDirect || rail->remote().gpuDirect; })),
      stripes_(std::make_unique_for_overwrite<Stripe[]>(kMaxSends * scheduler_.mostStripes())),
      placements_(std::make_unique_for_overwrite<uint64_t[]>(2 * kMaxSends * placementWords_)) {
  receiver = remoteId_ = receiverId;
  post({.kind = RecordKind::Open, .value = id()});
}

Sender::~Sender() {
  sends_.forEach([&](Send&) { --peer_.openSends; });
}

// Flattened, like `onRecord`: the calls between its steps would cost a third as much again.
[[gnu::flatten]] Send* Sender::send(const Message& message) {
  Memory& memory = memoryFor(message.memory, message.data, message.size);
  if (sends_.full()) return nullptr;
  Tag& tag = tags_[message.tag];
  const MessageId id{message.tag, tag.next++};
  Send& send = *sends_.acquire(
      Request{owner_}, OutgoingMessage{this, message.data, &memory, id, message.size, {}, false, nullptr},
      Send::State::Waiting, uint16_t{0}, Clock::time_point{}, nullptr);
  ++memory.transfers;
  ++peer_.openSends;
  openBytes_ += message.size;

  const bool wantsCts = direct_ || prefersCts(message.size);
  if (!direct_) {
    if (isBefore(tag.requested, id.index)) tag.requested = id.index;
    if (wantsCts) requestCts(send, tag, isTcp() ? kCtsLead : 0);
  }
  if (Cts* cts = earlyCts_.extract([&](const Cts& early) { return early.record.message == id; })) {
    startCleared(send, cts->record, {reinterpret_cast<std::byte*>(placementOf(*cts)), cts->record.body});
    ctsPool_.release(*cts);
  } else if (wantsCts || !startEager(send)) {
    if (!wantsCts) requestCts(send, tag, 0);
    waiting_.push(send);
    peer_.sendWait.hold();
  }
  return &send;
}

// A CTS lets a large message land in place. But NCCL posts only eight receives, so where they would not cover
// the round trip, eager messages keep more of the link busy.
bool Sender::prefersCts(uint32_t size) const {
  if (!mayGoEagerly_) return size > 0;
  if (!canPut_ || size <= largestCopied_) return false;
  return !isTcp() ||
         uint64_t{4} * size >= static_cast<uint64_t>(peer_.roundTrip.count()) * kTcpBytesPerMicrosecond;
}

void Sender::requestCts(const Send& send, Tag& tag, uint32_t ahead) {
  if (isBefore(send.id.index + ahead, tag.requested)) return;
  tag.requested = send.id.index + 1 + 3 * ahead;
  post({.kind = RecordKind::Rts, .message = {send.id.tag, tag.requested}});
}

[[gnu::flatten]] void Sender::onRecord(Path& /*path*/, const Record& record, Bytes body) {
  switch (record.kind) {
    case RecordKind::Cts:
      return onCts(record, body);
    case RecordKind::Overrun:
      return onOverrun(record);
    case RecordKind::Close:
      closeReceived_ = true;
      return end(State::PeerClosed);
    default:
      rejectRecord();
  }
}

void Sender::onCts(const Record& record, Bytes body) {
  if (!isActive()) return;
  if (body.empty() ? record.needsPut : body.size() != placementWords_ * sizeof(uint64_t) || !canPut_)
    rejectRecord();
  if (Send* send = waiting_.extract([&](const Send& waiting) { return waiting.id == record.message; })) {
    peer_.sendWait.release();
    return startCleared(*send, record, body);
  }
  if (isBefore(record.message.index, tags_[record.message.tag].next)) return;  // it has gone eagerly
  Cts* cts = ctsPool_.acquire(record, nullptr);
  if (!cts) rejectRecord();
  copyBytes(body, reinterpret_cast<std::byte*>(placementOf(*cts)));
  earlyCts_.push(*cts);
}

void Sender::startCleared(Send& send, const Record& cts, Bytes placement) {
  if (send.size > cts.size) {
    send.state = Send::State::Failed;
    return failOverrun(send.size, cts.size);
  }
  const bool needsPut = cts.needsPut || send.memory->onlyNicReaches;
  const bool gainsByPut = send.size > std::max(largestCopied_, cts.value) && !send.memory->staging &&
                          (direct_ || prefersCts(send.size));
  const bool puts = send.size > 0 && (needsPut || gainsByPut) && !placement.empty();
  send.mode = puts ? Mode::Put : Mode::Copy;
  send.completionMayWait = puts && cts.isPolled && openBytes_ > send.size;
  send.placement = placementOf(send);
  copyBytes(placement, reinterpret_cast<std::byte*>(placementOf(send)));
  launch(send, plan(send));
}

bool Sender::startEager(Send& send) {
  send.mode = Mode::Eager;
  const size_t stripes = plan(send);
  uint32_t credits = 0;
  for (const Stripe& stripe : std::span(stripesOf(send), stripes)) credits += creditsFor(stripe);
  if (peer_.credits.spend(credits)) {
    launch(send, stripes);
    return true;
  }
  peer_.needsCredits = true;
  if (peer_.credits.takeTurnToRequest()) post({.kind = RecordKind::CreditRequest});
  return false;
}

// Fills the send's stripes, and returns how many there are.
size_t Sender::plan(Send& send) {
  Stripe* const stripes = stripesOf(send);
  // A lone message goes a packet at a time, so that the receiver copies one while the next is written.
  const bool alone = openBytes_ == send.size;
  const uint32_t room = alone || send.memory->staging
                            ? std::min<uint32_t>(packetRoom_, kLargestBatch - sizeof(PacketHead))
                            : packetRoom_;
  size_t count = 0;
  uint32_t offset = 0;
  scheduler_.cut(send, openBytes_, [&](Path& path, uint8_t rail, uint32_t size) {
    const uint32_t pieceSize = send.mode == Mode::Put ? size : pieceSizeFor(size, room);
    stripes[count++] = {&send, nullptr, &path, size, offset, offset + size,        pieceSize,
                        0,     0,       0,     rail, false,  Stripe::State::Queued};
    offset += size;
  });
  return count;
}

void Sender::launch(Send& send, size_t stripes) {
  send.state = Send::State::Moving;
  send.stripes = static_cast<uint16_t>(stripes);
  stripesOut_ += stripes;
  for (Stripe& stripe : std::span(stripesOf(send), stripes)) {
    scheduler_.onQueued(stripe);
    stripe.path->meter().onQueued(stripe);
    stripe.path->enqueue(stripe);
  }
}

void Sender::hurry(Send& send) {
  send.completionMayWait = false;
  for (Path* path : scheduler_.paths()) path->schedule();
}

void Sender::onStripeReleased(Stripe& stripe) {
  Send& send = static_cast<Send&>(*stripe.message);
  scheduler_.onReleased(stripe);
  stripe.path->meter().onReleased(stripe);
  if (stripe.state != Stripe::State::Delivered) {
    send.state = Send::State::Failed;
    if (send.mode == Mode::Eager && stripe.state != Stripe::State::Written)
      peer_.credits.refund(creditsFor(stripe));
  }
  if (--send.stripes == 0 && send.state == Send::State::Moving) send.state = Send::State::Done;
  if (--stripesOut_ == 0 && !isActive()) sendClose(recordsWritten);
}

void Sender::release(Send& send) {
  peer_.sent.count(send.size);
  --peer_.openSends;
  --send.memory->transfers;
  openBytes_ -= send.size;
  sends_.release(send);
}

void Sender::tick() {
  sends_.forEach([&](Send& send) {
    if (send.completionMayWait) hurry(send);
  });
  if (direct_ || !isTcp()) return;
  // A receiver that is late gets large messages eagerly too, as far as its window goes.
  onCredits();
  waiting_.forEach([](Send& send) { send.state = Send::State::Overdue; });
}

void Sender::onCredits() {
  if (direct_) return;
  bool refused = false;
  const auto starts = [&](Send& send) {
    if (refused || (prefersCts(send.size) && send.state != Send::State::Overdue)) return false;
    refused = !startEager(send);
    return !refused;
  };
  waiting_.extractAll(starts, [&](Send&) { peer_.sendWait.release(); });
}

void Sender::onEnded() {
  while (!waiting_.empty()) {
    waiting_.pop().state = Send::State::Failed;
    peer_.sendWait.release();
  }
  if (stripesOut_ > 0) {
    for (Path* path : scheduler_.paths()) path->abandonStripesOf(*this);
  }
  if (stripesOut_ == 0) sendClose(recordsWritten);
}

bool Sender::owesDelivery() const {
  if (closeReceived_) return false;
  return controlPath().hasUnacknowledgedData() ||
         std::ranges::any_of(scheduler_.paths(), &Path::hasUnacknowledgedData);
}

void Sender::findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) {
  sends_.forEach([&](Send& send) {
    if (send.state >= Send::State::Done) return;
    const Awaited awaited =
        send.state == Send::State::Moving ? Awaited::Acknowledgement : Awaited::PeerReceive;
    noteWait(send.firstSeen, {now, send.size, awaited}, oldest);
  });
}

}  // namespace nccl_ucx::ucx::p2p
