#pragma once

#include <functional>
#include <mutex>
#include <unordered_map>

#include "net/attempt.h"
#include "net/housekeeper.h"
#include "net/listener.h"

namespace nccl_ucx::net {

// Every handshake under way. NCCL abandons some without a word, so they are kept here, by number, and reaped
// with their context. Any thread may call; nothing waits for a peer except the destruction of what is reaped.
class Exchange final : public Housekeeper::Links, private link::Switchboard::Handler {
 public:
  Exchange(Housekeeper& housekeeper, std::chrono::seconds peerTimeout)
      : housekeeper_(housekeeper), switchboard_(*this, peerTimeout) {}

  link::Ticket listen(uintptr_t context, Workers workers, Listener::Detour detour);
  // These two return null for "not yet". `connect` keeps its state in the ticket.
  ConnectionHandle accept(uint64_t listener);
  ConnectionHandle connect(uintptr_t context, link::Ticket& ticket,
                           const std::function<Workers()>& findWorkers);
  void closeListener(uint64_t listener);
  void reap(uintptr_t context);

  int descriptor() const override { return switchboard_.descriptor(); }
  void serve() override;
  void sweep(Clock::time_point now) override;

 private:
  void onFrame(const std::shared_ptr<link::Link>& link, const link::Frame& frame) override;
  void onLoss(const link::Link& link, const link::Link::Loss& loss) override;
  void onConnect(const std::shared_ptr<link::Link>& link, const link::Connect& call);
  Attempt* attemptOn(const link::Link& link, uint64_t number);

  Housekeeper& housekeeper_;
  std::mutex mutex_;
  link::Switchboard switchboard_;
  std::unordered_map<uint64_t, Listener> listeners_;
  std::unordered_map<uint64_t, Attempt> attempts_;
};

}  // namespace nccl_ucx::net
