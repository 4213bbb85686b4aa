#include "proto/connection/sender.h"

namespace nccl_ucx::proto {

Sender::Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow, size_t wordsForLink,
               size_t moreWords)
    : ConnectionEnd(peer, std::move(rails), id, true),
      scheduler_(rails_, flow),
      placementWords_(wordsForLink * links().size() + moreWords),
      placements_(std::make_unique_for_overwrite<uint64_t[]>(kMaxSends * placementWords_)) {
  receiver = id;
}

Sender::~Sender() {
  sends_.forEach([&](Send&) { --peer_.usage.openSends; });
}

void Sender::onRecord(Path& /*path*/, const Record& record, Bytes /*body*/) {
  if (record.kind == RecordKind::Overrun) return onOverrun(record);
  if (record.kind != RecordKind::Close) rejectRecord();
  closeReceived_ = true;
  end(State::PeerClosed);
}

void Sender::onStripeReleased(Stripe& stripe) {
  Send& send = static_cast<Send&>(*stripe.message);
  scheduler_.onReleased(stripe);
  stripe.path->rail().meter().onReleased(stripe);
  send.wireBytes += stripe.wireBytes;
  if (stripe.state != Stripe::State::Taken) send.state = Send::State::Failed;
  if (stripe.state == Stripe::State::Abandoned) onAbandoned(stripe);
  if (&stripe != &send.first) peer_.paths.worker.stripes.giveBack(stripe);
  if (--send.stripes == 0 && send.state == Send::State::Moving) send.state = Send::State::Done;
  --stripesOut_;
  if (!isActive()) closeIfDone();
}

void Sender::onEnded() {
  while (!waiting_.empty()) {
    waiting_.pop().state = Send::State::Failed;
    peer_.usage.sendWait.release();
  }
  for (Rail* rail : std::span(rails_).first(stripesOut_ > 0 ? rails_.size() : 0)) {
    for (Path& path : rail->paths()) path.abandonStripesOf(*this);
  }
  closeIfDone();
}

bool Sender::isMemoryInUse() {
  bool isInUse = stripesOut_ > 0;
  sends_.forEach([&](Send& send) { isInUse |= send.state == Send::State::Written && !send.isOver(); });
  return isInUse;
}

void Sender::closeIfDone() {
  if (stripesOut_ == 0 && !std::exchange(closeSent_, true))
    post({.kind = RecordKind::Close, .value = recordsWritten});
}

void Sender::findOldestWait(Duration now, std::optional<Wait>& oldest) {
  using enum telemetry::Awaited;
  sends_.forEach([&](Send& send) {
    if (!send.isOver() && send.state < Send::State::Done)
      noteWait(send.firstSeen,
               {now, send.size, send.state >= Send::State::Moving ? Acknowledgement : PeerReceive}, oldest);
  });
}

}  // namespace nccl_ucx::proto
