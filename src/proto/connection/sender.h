#pragma once

#include "base/slot_pool.h"
#include "proto/connection/connection_end.h"
#include "proto/connection/scheduler.h"

namespace nccl_ucx::proto {

struct Send : Request, OutgoingMessage {
  enum class State : uint8_t {
    Waiting,  // for a buffer, or for credits
    Overdue,  // has waited since before the last tick
    Moving,
    Written,  // at once, as the record `first.record` of `first.path`
    Done,
    Failed,
  };

  // Its sender fills in the rest only if it needs stripes.
  Send(Connection* comm, const Message& message, Memory& registered) : Request{comm} {
    data = message.data;
    memory = &registered;
    size = message.size;
  }

  bool isOver() {
    if (state != State::Written) return state >= State::Done && stripes == 0;
    const bool isDelivered = first.path->hasDelivered(first.record);
    if (!isDelivered && first.path->state() != Path::State::Ended) return false;
    first.path->rail().meter().onPutAtOnceEnded(size, isDelivered);
    state = isDelivered ? State::Done : State::Failed;
    return true;
  }

  State state = State::Waiting;
  uint16_t stripes = 0;  // that paths still hold
  Duration firstSeen{};
  Send* next;
  Stripe first;  // any others come from the worker's pool
};

// The sending end of a connection. Once its protocol has found a send its way, this hands the stripes to
// paths and waits for them.
class Sender : public ConnectionEnd, protected StripeOwner {
 public:
  ~Sender() override;

  // Null if too many are in flight. Only for an active sender.
  virtual Send* send(const Message& message) = 0;
  // Whether a send should be written at once, or wait for `test` and share a write with those that follow it.
  bool isUrgent(const Send& send) const {
    return !isTcp() || peer_.usage.openSends == 1 || send.size > kLargestShared / 2;
  }
  // For a send that is done.
  void release(Send& send) {
    --peer_.usage.openSends;
    --send.memory->transfers;
    openBytes_ -= send.size;
    sends_.release(send);
  }

  void onRecord(Path& path, const Record& record, Bytes body) override;
  void findOldestWait(Duration now, std::optional<Wait>& oldest) final;
  bool hasRequests() const final { return !sends_.empty(); }
  bool isMemoryInUse() final;

 protected:
  // Opens the paths. Each send has room for a placement of that many words.
  Sender(Peer& peer, std::vector<Rail*> rails, uint32_t id, uint8_t flow, size_t wordsForLink,
         size_t moreWords);

  // Null if too many are in flight.
  Send* add(const Message& message) {
    Memory& memory = memoryFor(message.memory, message.data, message.size);
    Send* send = sends_.acquire(owner_, message, memory);
    if (!send) return nullptr;
    ++memory.transfers;
    ++peer_.usage.openSends;
    openBytes_ += message.size;
    return send;
  }
  // For a send that is to wait, or to have stripes.
  void prepare(Send& send, MessageId id) {
    send.sender = this;
    send.placement = &placements_[sends_.indexOf(send) * placementWords_];
    send.id = id;
    send.wireBytes = 0;
  }
  [[gnu::noinline]] void wait(Send& send) {
    waiting_.push(send);
    peer_.usage.sendWait.hold();
  }
  // False, after failing the connection, if the message does not fit.
  bool fits(Send& send, uint32_t capacity) {
    if (send.size <= capacity) return true;
    send.state = Send::State::Failed;
    failOverrun(send.size, capacity);
    return false;
  }
  // Calls start(stripe) for each cut, which gives the stripe its kind and hands it to its path.
  template <class Start>
  void launch(Send& send, std::span<const Scheduler::Cut> cuts, Start start);
  virtual void onAbandoned(const Stripe& /*stripe*/) {}
  void onEnded() final;

  Scheduler scheduler_;
  const size_t placementWords_;
  Queue<Send> waiting_;
  uint64_t openBytes_ = 0;

 private:
  void onStripeReleased(Stripe& stripe) final;
  void closeIfDone();

  unsigned stripesOut_ = 0;
  const std::unique_ptr<uint64_t[]> placements_;
  SlotPool<Send, kMaxSends> sends_;
};

template <class Start>
void Sender::launch(Send& send, std::span<const Scheduler::Cut> cuts, Start start) {
  StripePool& pool = peer_.paths.worker.stripes;
  if (cuts.size() > 1) pool.reserve(cuts.size() - 1);
  send.state = Send::State::Moving;
  stripesOut_ += send.stripes = static_cast<uint16_t>(cuts.size());
  uint32_t offset = 0;
  for (const Scheduler::Cut& cut : cuts) {
    Stripe& stripe = &cut == cuts.data() ? send.first : pool.take();
    stripe = {&send, nullptr, cut.path, 0,        cut.size, offset, offset + cut.size,
              0,     0,       0,        cut.rail, {},       {},     false};
    offset += cut.size;
    scheduler_.onQueued(stripe);
    cut.path->rail().meter().onQueued(stripe);
    start(stripe);
  }
}

}  // namespace nccl_ucx::proto
