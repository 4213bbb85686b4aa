#pragma once

#include "base/slot_pool.h"
#include "ucx/p2p/connection_end.h"
#include "ucx/p2p/scheduler.h"
#include "ucx/p2p/tag_table.h"

namespace nccl_ucx::ucx::p2p {

struct Send : Request, OutgoingMessage {
  enum class State : uint8_t {
    Waiting,  // for a CTS, or for credits
    Overdue,  // has waited since before the last tick
    Moving,
    Done,
    Failed,
  };

  bool isOver() const { return state >= State::Done && stripes == 0; }

  State state;
  uint16_t stripes;  // that paths still hold
  Clock::time_point firstSeen;
  Send* next;
};

// The sending end of a connection. It pairs each send with a CTS or with credits, cuts it into stripes, and
// hands those to paths.
class Sender final : public ConnectionEnd, private StripeOwner {
 public:
  // Opens the paths that it needs, and tells the receiver.
  Sender(IdTable<ConnectionEnd>& ends, Peer& peer, std::vector<Rail*> rails, uint32_t receiverId,
         uint8_t flow);
  ~Sender() override;

  uint32_t receiverId() const { return remoteId_; }

  // Null if too many are in flight. Only for an active sender.
  Send* send(const Message& message);
  // Whether a send should be written at once, or wait for `test` and share a write with those that follow it.
  bool isUrgent(const Send& send) const {
    return !isTcp() || peer_.openSends == 1 || send.size > kLargestShared / 2;
  }
  // Paths open in any order, and without the Open record the receiver could not accept what has been sent.
  bool isOver(const Send& send) {
    if (awaitsOpen_) awaitsOpen_ = isActive() && controlPath().hasUnwrittenOpen();
    return send.isOver() && !awaitsOpen_;
  }
  // NCCL waits for this send, so its completion message waits no longer.
  void hurry(Send& send);
  // For a send that is done.
  void release(Send& send);

  void onRecord(Path& path, const Record& record, Bytes body) override;
  void tick() override;
  void onCredits() override;
  void findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) override;
  bool hasRequests() const override { return !sends_.empty(); }
  bool isMemoryInUse() const override { return stripesOut_ > 0; }
  bool owesDelivery() const override;

 private:
  struct Tag {
    uint32_t next = kFirstCount;       // index
    uint32_t requested = kFirstCount;  // the receiver has been asked for a CTS for each index below this
  };

  // A CTS that came before its send.
  struct Cts {
    Record record;
    Cts* next;
  };

  void onStripeReleased(Stripe& stripe) override;
  void onEnded() override;

  void onCts(const Record& record, Bytes body);
  bool prefersCts(uint32_t size) const;
  void requestCts(const Send& send, Tag& tag, uint32_t ahead);
  void startCleared(Send& send, const Record& cts, Bytes placement);
  bool startEager(Send& send);
  size_t plan(Send& send);
  void launch(Send& send, size_t stripes);
  Stripe* stripesOf(const Send& send) const {
    return &stripes_[sends_.indexOf(send) * scheduler_.mostStripes()];
  }
  uint64_t* placementOf(const Send& send) const {
    return &placements_[size_t{2} * sends_.indexOf(send) * placementWords_];
  }
  uint64_t* placementOf(const Cts& cts) const {
    return &placements_[(size_t{2} * ctsPool_.indexOf(cts) + 1) * placementWords_];
  }

  Scheduler scheduler_;
  const size_t placementWords_;  // an address, and a key for each link
  const uint32_t packetRoom_;    // for the body of one record
  const uint32_t largestCopied_;
  const bool mayGoEagerly_;

  bool awaitsOpen_ = true;
  TagTable<Tag> tags_;
  Queue<Send> waiting_;
  Queue<Cts> earlyCts_;
  uint64_t openBytes_ = 0;
  unsigned stripesOut_ = 0;

  const std::unique_ptr<Stripe[]> stripes_;
  const std::unique_ptr<uint64_t[]> placements_;
  SlotPool<Send, kMaxSends> sends_;
  SlotPool<Cts, kMaxSends> ctsPool_;
};

}  // namespace nccl_ucx::ucx::p2p
