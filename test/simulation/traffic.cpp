#include "simulation/traffic.h"

#include "unit/ensure.h"

namespace nccl_ucx::test::sim {
namespace {

constexpr std::byte kCanary{0xC5};
constexpr size_t kGuard = 16;

// Three messages in four shrink, and one of those only in stretches.
uint64_t wordAt(uint32_t seed, size_t offset) {
  const uint64_t word = ((seed + 1) * 0x9E3779B97F4A7C15 ^ offset) * 0xD1B54A32D192ED03;
  const bool shrinks = seed % 4 > 1 || (seed % 4 == 1 && offset / 50000 % 2 == 0);
  return shrinks ? word & 0x83FF000083FF0000 : word ^ word >> 29;
}

void fill(Slot& slot) {
  for (size_t at = 0; at < slot.size; at += 8) {
    const uint64_t word = wordAt(slot.seed, at);
    std::memcpy(&slot.bytes[at], &word, std::min<size_t>(8, slot.size - at));
  }
}

bool isUntouched(Bytes bytes) {
  return bytes.front() == kCanary && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

void checkBytes(const Slot& slot) {
  Slot sent = slot;
  fill(sent);
  ensure(std::memcmp(sent.bytes.data(), slot.bytes.data(), slot.size) == 0, "a wrong byte arrived");
  ensure(isUntouched(Bytes(slot.bytes).subspan(slot.size)), "a byte behind a message was written");
}

void giveBack(Slot& slot) {
  slot.lent = false;
  std::memset(slot.bytes.data(), static_cast<int>(kCanary), slot.bytes.size());
}

}  // namespace

Stream::Stream(Dice& dice, size_t messages, size_t largest) : depth_(1 + dice.below(6)) {
  for (size_t rail = 0; rail < kMaxRails; ++rail) memory.keys[rail].remote = rail + 1;
  if (largest == 0) largest = dice.pick({300, 20000, 200000});
  while (receiving.slots.size() < messages) {
    // Only sends whose receives can be posted together are reordered, so the plan cannot deadlock.
    std::map<int, std::deque<Slot>> byTag;
    std::vector<int> order;
    for (size_t groups = 1 + dice.below(depth_); groups > 0; --groups) {
      const size_t count = groupSizes_.emplace_back(dice.below(4) == 0 ? 1 + dice.below(3) : 1);
      for (size_t i = 0; i < count; ++i) {
        const auto size = static_cast<uint32_t>(dice.below(dice.pick<size_t>({1, 100, largest, largest})));
        const Polling polling =
            count > 1 ? Polling::Unknown : dice.pick({Polling::No, Polling::No, Polling::Yes});
        Slot slot{{}, size, order.emplace_back(dice.pick({0, 0, 0, 7, -1})), polling, dice.any<uint32_t>()};
        slot.bytes.resize(size + dice.pick({0, 0, 1000}) + kGuard);
        giveBack(slot);
        byTag[slot.tag].push_back(receiving.slots.emplace_back(std::move(slot)));
      }
    }
    for (size_t left = order.size(); left > 0; --left) {
      std::swap(order[dice.below(left)], order[left - 1]);
      std::deque<Slot>& ofTag = byTag[order[left - 1]];
      sending.slots.push_back(std::move(ofTag.front()));
      ofTag.pop_front();
    }
  }
}

proto::ConnectionEnd* Stream::connection(bool sends) const {
  return sends ? static_cast<proto::ConnectionEnd*>(sender.get()) : receiver.get();
}

bool Stream::driveSender() {
  if (isHeldBack) return false;
  if (sending.posted < sending.slots.size() && sends_.size() < 3 * depth_ && sender->isActive()) {
    Slot& slot = sending.slots[sending.posted++];
    fill(slot);
    sends_.push_back(sender->send({slot.bytes.data(), slot.size, slot.tag, &memory}));
    return true;
  }
  if (sending.done == sending.slots.size()) return sending.outcome = Outcome::Done, false;
  if (!sends_.empty() && !sends_.front()->isOver()) return false;
  if (sends_.empty() || sends_.front()->state == proto::Send::State::Failed) {
    ensure(sender->reportFailure() != Status::Ok, "a send has failed for no reason");
    return sending.outcome = Outcome::Failed, false;
  }
  sender->release(*sends_.front());
  sends_.pop_front();
  giveBack(sending.slots[sending.done++]);
  return true;
}

bool Stream::driveReceiver() {
  if (!receiver->isOpen() && receiver->isActive()) return false;
  if (groupsPosted_ < groupSizes_.size() && receives_.size() < depth_) {
    std::vector<Target> targets;
    for (size_t left = groupSizes_[groupsPosted_++]; left > 0; --left) {
      Slot& slot = receiving.slots[receiving.posted++];
      slot.lent = true;
      targets.push_back({slot.bytes.data(), static_cast<uint32_t>(slot.bytes.size() - kGuard), slot.tag,
                         &memory, slot.polling, nullptr});
    }
    receives_.push_back(receiver->receive(targets));
    return true;
  }
  if (receives_.empty()) return receiving.outcome = Outcome::Done, false;
  proto::Receive& receive = *receives_.front();
  if (!receive.isDone()) {
    if (!receiver->isActive() && receiver->reportFailure() != Status::Ok) receiving.outcome = Outcome::Failed;
    return false;
  }
  std::array<int, kMaxGroupSize> sizes{};
  const size_t count = receive.count;
  receiver->release(receive, sizes.data(), nullptr);
  receives_.pop_front();
  for (size_t i = 0; i < count; ++i) {
    Slot& slot = receiving.slots[receiving.done++];
    ensure(static_cast<uint32_t>(sizes[i]) == slot.size, "a receive gave the wrong size");
    checkBytes(slot);
    giveBack(slot);
  }
  return true;
}

void Stream::release(bool sends) {
  End& closed = end(sends);
  closed.closing.reset();
  if (connection(sends)) closed.session->remove(*connection(sends));
  sends ? (call.reset(), sender.reset()) : receiver.reset();
  for (size_t i = closed.done; i < closed.posted; ++i) giveBack(closed.slots[i]);
  closed.outcome = Outcome::Closed;
}

bool Stream::takesPut(const std::byte* target, size_t size, uint32_t largestPolled) const {
  const auto slot = std::ranges::find_if(receiving.slots, [&](const Slot& each) {
    return target >= each.bytes.data() && target + size <= each.bytes.data() + each.size;
  });
  if (slot == receiving.slots.end()) return false;
  ensure(slot->lent, "a put landed in a buffer that had been given back");
  ensure(largestPolled == 0 || slot->polling == Polling::No ||
             (slot->polling == Polling::Unknown && slot->size > largestPolled),
         "a socket wrote into a polled buffer");
  return true;
}

void Stream::checkUntouched() const {
  for (const Slot& slot : receiving.slots)
    ensure(slot.lent || isUntouched(slot.bytes), "a late write has landed");
}

void Stream::expectSentToHaveArrived() const {
  std::map<int, int> sent;
  for (size_t i = 0; i < sending.done; ++i) ++sent[sending.slots[i].tag];
  size_t due = 0;
  for (const size_t count : groupSizes_) {
    const auto wasSent = [&](const Slot& slot) { return --sent[slot.tag] >= 0; };
    const auto first = receiving.slots.begin() + static_cast<ptrdiff_t>(due);
    if (!std::all_of(first, first + static_cast<ptrdiff_t>(count), wasSent)) break;
    due += count;
  }
  ensure(receiving.done >= due, "a sent message was lost");
}

}  // namespace nccl_ucx::test::sim
