#include "proto/direct/sender.h"

namespace nccl_ucx::proto::direct {

Sender::Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow)
    : proto::Sender(peer, std::move(rails), id, flow, 1, kWordsBesideKeys),
      ring_(std::make_shared<Ring>(kSlots * placementWords_ * sizeof(uint64_t))),
      slots_(reinterpret_cast<uint64_t*>(ring_->memory.data())),
      isPlain_(links().size() == 1 && !failsOver() && scheduler_.wholePath(SIZE_MAX)) {
  passed_.reserve(kSlots * placementWords_);  // so that the data path never allocates
  std::vector<uint64_t> place{reinterpret_cast<uintptr_t>(slots_)};
  for (const Link* link : links()) {
    ring_->keys.push_back(
        peer.paths.worker.transport.pin(link->local.index, {slots_, ring_->memory.size(), false}));
    place.push_back(ring_->keys.back()->remote);
  }
  post({RecordKind::Open}, std::as_bytes(std::span(place)));
}

Send* Sender::send(const Message& message) {
  Send* const send = add(message);
  if (!send) return nullptr;
  std::array<uint64_t, kPlainSlotWords> words;
  const Slot slot(words);
  if (isPlain_ && waiting_.empty() && passed_.empty() && readNext(slot) && slot.tag() == message.tag &&
      putAtOnce(*send, slot)) {
    ++nextSlot_;
  } else {
    match(*send, message.tag);
  }
  return send;
}

bool Sender::putAtOnce(Send& send, const Slot& slot) {
  Path& path = scheduler_.plainPath(openBytes_);
  if (send.size > std::min(slot.capacity(), kTurnSize) || path.rail().meter().wantsSample()) return false;
  const Record record{.kind = RecordKind::Put,
                      .connection = receiver,
                      .message = {0, slot.buffer()},
                      .size = send.size,
                      .value = send.size};
  const uint64_t number = path.putAtOnce({{send.data, send.size}, send.memory->keys[0].local}, slot.address(),
                                         slot.key(0), record);
  if (number == 0) return false;
  path.rail().meter().onPutAtOnce();
  ++recordsWritten;
  send.state = Send::State::Written;
  send.wireBytes = send.size;
  send.first.path = &path;
  send.first.record = number;
  return true;
}

void Sender::match(Send& send, int32_t tag) {
  prepare(send, {tag, 0});
  const auto size = static_cast<ptrdiff_t>(placementWords_);
  for (auto words = passed_.begin(); words != passed_.end(); words += size) {
    if (Slot({words, placementWords_}).tag() != send.id.tag) continue;
    std::copy_n(words, size, send.placement);
    passed_.erase(words, words + size);
    return start(send);
  }
  const Slot slot({send.placement, placementWords_});
  if (waiting_.empty() && readNext(slot) && slot.tag() == send.id.tag) return ++nextSlot_, start(send);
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
  const Slot slot({send.placement, placementWords_});
  if (!fits(send, slot.capacity()) || (isPlain_ && putAtOnce(send, slot))) return;
  send.id.index = slot.buffer();
  Scheduler::Cuts cuts;
  launch(send, scheduler_.cut(send.size, openBytes_, cuts),
         [](Stripe& stripe) { stripe.path->enqueue(stripe); });
}

}  // namespace nccl_ucx::proto::direct
