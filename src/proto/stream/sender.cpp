#include "proto/stream/sender.h"

#include <algorithm>

namespace nccl_ucx::proto::stream {
namespace {

// Up to here, a copy at each end costs less than a put's acknowledgement and record.
constexpr uint32_t kLargestCopied = 64 << 10;
// A stream of large messages asks for its CTSs this far ahead, so that it never waits for an RTS.
constexpr uint32_t kCtsLead = 16;

// What that many bytes cost, in pieces of that size.
uint32_t creditsFor(uint32_t size, uint32_t pieceSize) {
  if (size <= pieceSize) return stream::creditsFor(size);
  const uint32_t rest = size % pieceSize;
  return size / pieceSize * stream::creditsFor(pieceSize) + (rest > 0 ? stream::creditsFor(rest) : 0);
}

}  // namespace

Sender::Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow, Account& account)
    : proto::Sender(peer, std::move(rails), id, flow, 0, 2), account_(account) {
  post({RecordKind::Open});
  account.add(*this);
}

Send* Sender::send(const Message& message) {
  Send* const send = add(message);
  if (!send) return nullptr;
  Tag& tag = tags_[message.tag];
  prepare(*send, {message.tag, tag.next++});
  if (isBefore(tag.requested, send->id.index)) tag.requested = send->id.index;

  const bool wantsCts = prefersCts(message.size);
  if (wantsCts) requestCts(*send, tag, kCtsLead);
  if (Cts* cts = earlyCts_.extract([&](const Cts& early) { return early.message == send->id; })) {
    startCleared(*send, *cts);
    ctsPool_.release(*cts);
  } else if (wantsCts || !startEager(*send)) {
    // So a message whose receive is posted gets through even without credits.
    if (!wantsCts) requestCts(*send, tag, 0);
    wait(*send);
  }
  return send;
}

// A CTS lets a large message land in place. But NCCL has only eight in flight, so where they would not cover
// the round trip, copies keep more of the link busy: they need no CTS, and are done before they arrive.
bool Sender::prefersCts(uint32_t size) const {
  return size > kLargestCopied && uint64_t{4} * size >= std::min(rails_.front()->pace().bytesInRoundTrip(),
                                                                 peer_.settings().eagerWindow);
}

void Sender::requestCts(const Send& send, Tag& tag, uint32_t ahead) {
  if (isBefore(send.id.index + ahead, tag.requested)) return;
  tag.requested = send.id.index + 1 + 3 * ahead;
  post({.kind = RecordKind::Rts, .message = {send.id.tag, tag.requested}});
}

void Sender::onRecord(Path& path, const Record& record, Bytes body) {
  record.kind == RecordKind::Cts ? onCts(record, body) : proto::Sender::onRecord(path, record, body);
}

void Sender::onCts(const Record& record, Bytes body) {
  if (!isActive()) return;
  Cts cts{record.message, record.size, record.value, {}, nullptr};
  if (!take(body, cts.placement)) rejectRecord();
  if (Send* send = waiting_.extract([&](const Send& waiting) { return waiting.id == record.message; })) {
    peer_.usage.sendWait.release();
    return startCleared(*send, cts);
  }
  if (isBefore(record.message.index, tags_[record.message.tag].next)) return;  // it has gone eagerly
  Cts* early = ctsPool_.acquire(cts);
  if (!early) rejectRecord();
  earlyCts_.push(*early);
}

// A packet that is a little longer than the kernel's own would leave a runt behind it.
uint32_t Sender::pieceSizeOf(const Scheduler::Cut& cut, bool avoidsRunts) const {
  const uint32_t room = cut.path->writer().room();
  return pieceSizeFor(cut.size,
                      avoidsRunts ? std::min<uint32_t>(room, kLargestBatch - sizeof(PacketHead)) : room);
}

void Sender::startCleared(Send& send, const Cts& cts) {
  if (!fits(send, cts.capacity)) return;
  std::ranges::copy(cts.placement, send.placement);
  const bool mayPut = cts.placement[0] != 0 && send.size > cts.largestPolled;
  Scheduler::Cuts cuts;
  launch(send, scheduler_.cut(send.size, openBytes_, cuts), [&](Stripe& stripe) {
    stripe.kind = !prefersCts(send.size) ? RecordKind::Copy : mayPut ? RecordKind::Put : RecordKind::Placed;
    stripe.pieceSize = pieceSizeOf({stripe.path, stripe.size, 0},
                                   stripe.kind != RecordKind::Copy || openBytes_ == send.size);
    stripe.path->enqueue(stripe);
  });
}

// A lone message goes in shorter pieces, so that the receiver copies one while the next is written.
bool Sender::startEager(Send& send) {
  const bool isAlone = openBytes_ == send.size;
  Scheduler::Cuts all;
  const std::span cuts = scheduler_.cut(send.size, openBytes_, all);
  uint32_t credits = 0;
  for (const Scheduler::Cut& cut : cuts) credits += creditsFor(cut.size, pieceSizeOf(cut, isAlone));
  if (!account_.spend(credits)) return false;
  launch(send, cuts, [&](Stripe& stripe) {
    stripe.kind = RecordKind::Eager;
    stripe.pieceSize = pieceSizeOf({stripe.path, stripe.size, 0}, isAlone);
    stripe.path->enqueue(stripe);
  });
  return true;
}

void Sender::onAbandoned(const Stripe& stripe) {
  if (stripe.kind == RecordKind::Eager)
    account_.refund(creditsFor(stripe.end - stripe.cursor, stripe.pieceSize));
}

// A receiver that is late gets large messages eagerly too, as far as its window goes.
void Sender::tick() {
  startEagerSends();
  waiting_.forEach([](Send& send) { send.state = Send::State::Overdue; });
}

void Sender::startEagerSends() {
  bool refused = false;
  const auto starts = [&](Send& send) {
    if (refused || (prefersCts(send.size) && send.state != Send::State::Overdue)) return false;
    refused = !startEager(send);
    return !refused;
  };
  waiting_.extractAll(starts, [&](Send&) { peer_.usage.sendWait.release(); });
}

}  // namespace nccl_ucx::proto::stream
