#pragma once

#include <array>

#include "work_request.h"

namespace nccl_ucx::test::connectx {

class QueuePair;

struct Adapter {
  Link link = Link::Up;
  uint32_t packetsSent = 0;
  PostedWrites writes;
};

// The adapters, which hang from one switch, and all that is open on them.
struct Fabric {
  std::array<Adapter, kAdapters> adapters;
  std::map<uint32_t, CompletionQueue> completionQueues;
  std::map<uint32_t, ReceiveQueue> receiveQueues;
  std::map<uint32_t, QueuePair*> queuePairs;
};

// Executes its own send queue, and answers those of others.
class QueuePair : public Ring {
 public:
  QueuePair(Fabric& fabric, const Client& owner, const Call& call, uint32_t id);
  // As in libmlx5, its entries stay in the completion queues.
  ~QueuePair();

  ibv_qp_state state() const { return state_; }
  void modify(const ibv_qp_attr& attributes, uint32_t mask);
  // Returns whether it did anything.
  bool run(Clock::time_point now);
  uint16_t waitingBlocks() const { return doorbell(MLX5_SND_DBR) - next_; }

 private:
  // A completion's syndrome, which is 0 for success. Empty while the request is not over.
  using Outcome = std::optional<uint8_t>;

  Adapter& adapter() const { return fabric_.adapters[owner_.adapter]; }
  Outcome execute(const WorkRequest& request, Clock::time_point now);
  QueuePair* findResponder(const WorkRequest& request) const;
  Outcome lose(const WorkRequest& request, QueuePair* responder, Clock::time_point now);
  Outcome send(const WorkRequest& request, QueuePair& responder);
  Outcome readOrWrite(const WorkRequest& request, QueuePair& responder, size_t mostBytes);
  void fail();

  Fabric& fabric_;
  const uint32_t id_;
  const uint32_t domain_;
  const Call::QueuePair made_;
  CompletionQueue& sendCompletions_;
  CompletionQueue& receiveCompletions_;
  ibv_qp_state state_ = IBV_QPS_RESET;
  uint32_t peer_ = 0;
  uint16_t peerLid_ = 0;
  uint8_t timeoutExponent_ = 0;
  uint8_t retries_ = 0;

  uint16_t next_ = 0;  // the first block of the request under way
  size_t moved_ = 0;   // of its bytes
  unsigned losses_ = 0;
  Clock::time_point retryAt_;
  std::optional<uint16_t> claimedBuffer_;  // by a message of which only the first packet has come
};

}  // namespace nccl_ucx::test::connectx
