#pragma once

#include <unordered_set>

#include "proto/connection/peer.h"
#include "proto/path/path.h"
#include "proto/stream/unexpected_pool.h"

namespace nccl_ucx::proto::stream {

class Sender;

// One session's eager messages, both ways: the credits that bound them, and those that have come early.
class Account {
 public:
  // Records about credits take `control`.
  Account(Peer& peer, CreditBudget& budget, Path& control);

  // False if there are too few. The senders are then told when more have come.
  bool spend(uint32_t credits);
  void refund(uint32_t credits) { credits_.refund(credits); }
  const SendCredits& credits() const { return credits_; }
  void add(Sender& sender) { senders_.insert(&sender); }
  void remove(Sender& sender) { senders_.erase(&sender); }

  UnexpectedPool& unexpected() { return unexpected_; }
  // For an Eager record that takes no more room.
  void release(const Record& eager);

  // For every packet's envelope.
  void onLimit(uint32_t limit) {
    if (credits_.raiseLimit(limit) && std::exchange(isStarved_, false)) wakeSenders();
  }
  void onRecord(const Record& record);
  // To be called about twice a second.
  void inspect(Duration now);

 private:
  void wakeSenders();

  Peer& peer_;
  Path& control_;
  SendCredits credits_;
  bool isStarved_ = false;
  Duration nextReturn_{};
  std::unordered_set<Sender*> senders_;
  ReceiveWindow window_;
  UnexpectedPool unexpected_;
  bool hasReceived_ = false;  // since the last inspection
};

}  // namespace nccl_ucx::proto::stream
