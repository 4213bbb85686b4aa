#pragma once

#include "queue_pair.h"

namespace nccl_ucx::test::connectx {

// Does what firmware does: makes and ends the clients' objects.
class Card {
 public:
  // Throws if the client has gone.
  uint32_t answer(Client& client, const Call& call);
  void forget(const Client& client);
  // Gives each queue a turn. Returns whether anything happened, or is about to.
  bool step();

 private:
  Fabric fabric_;
  std::map<uint32_t, QueuePair> queuePairs_;
  uint32_t lastId_ = 0x100;
};

}  // namespace nccl_ucx::test::connectx
