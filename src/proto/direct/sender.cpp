#include "proto/direct/sender.h"

namespace nccl_ucx::proto::direct {

Sender::Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow)
    : proto::Sender(peer, std::move(rails), id, flow, 1, kWordsBesideKeys),
      ring_(std::make_shared<Ring>(kSlots * placementWords_ * sizeof(uint64_t))),
      slots_(reinterpret_cast<uint64_t*>(ring_->memory.data())) {
  std::vector<uint64_t> place{reinterpret_cast<uintptr_t>(slots_)};
  for (const Link* link : links()) {
    ring_->keys.push_back(
        peer.paths.worker.transport.pin(link->local.index, {slots_, ring_->memory.size(), false}));
    place.push_back(ring_->keys.back()->remote);
  }
  post({RecordKind::Open}, std::as_bytes(std::span(place)));
}

[[gnu::flatten]] Send* Sender::send(const Message& message) {
  Send* const send = add(message);
  if (!send) return nullptr;
  const Slot slot = slotOf(*send);
  if (waiting_.empty() && passed_.empty() && readNext(slot) && slot.tag() == message.tag) {
    ++nextSlot_;
    start(*send);
  } else {
    match(*send);
  }
  return send;
}

void Sender::match(Send& send) {
  const auto size = static_cast<ptrdiff_t>(placementWords_);
  for (auto words = passed_.begin(); words != passed_.end(); words += size) {
    if (Slot({words, placementWords_}).tag() != send.id.tag) continue;
    std::copy_n(words, size, send.placement);
    passed_.erase(words, words + size);
    return start(send);
  }
  wait(send);
  if (poll()) askToBePolled();
}

bool Sender::poll() {
  std::array<uint64_t, kMaxRails + kWordsBesideKeys> room;
  const std::span words = std::span(room).first(placementWords_);
  for (const Slot slot(words);
       !waiting_.empty() && passed_.size() < kSlots * placementWords_ && readNext(slot); ++nextSlot_) {
    if (Send* send = waiting_.extract([&](const Send& each) { return each.id.tag == slot.tag(); })) {
      peer_.usage.sendWait.release();
      std::ranges::copy(words, send->placement);
      start(*send);
    } else {
      passed_.insert(passed_.end(), words.begin(), words.end());
    }
  }
  return !waiting_.empty();
}

void Sender::start(Send& send) {
  const Slot slot = slotOf(send);
  if (!fits(send, slot.capacity())) return;
  send.id.index = slot.buffer();
  const Scheduler::Cut whole{scheduler_.wholePath(openBytes_), send.size, 0};
  if (!whole.path) return startStriped(send);
  launch(send, {&whole, 1}, [](Stripe& stripe) { stripe.path->put(stripe); });
}

void Sender::startStriped(Send& send) {
  Scheduler::Cuts cuts;
  launch(send, scheduler_.cut(send.size, openBytes_, cuts), [](Stripe& stripe) { stripe.path->put(stripe); });
}

}  // namespace nccl_ucx::proto::direct
