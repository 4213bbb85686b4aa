#pragma once

#include <mutex>
#include <unordered_map>

#include "base/polling_thread.h"
#include "net/cm/connect_request.h"
#include "net/cm/listener.h"
#include "oob/poller.h"

namespace nccl_ucx::net::cm {

// Serves this process's control sockets on a thread of its own, and keeps every handshake under way. NCCL
// abandons some without a word, so they are kept by number, and reaped with their context.
//
// Any thread may call. Its lock is never held while a worker's is taken: what needs a worker is posted to it.
class ConnectionManager final : private oob::Dialer {
 public:
  // All three must outlive it.
  ConnectionManager(const Settings& settings, const Router& router, proto::ProcessContext& process);

  // Frames reach a worker between these two calls.
  void add(ucx::Worker& worker);
  void remove(ucx::Worker& worker);

  // Returns the address with its port.
  oob::Address listenOn(const oob::Address& address);

  oob::Handle listen(Side side);
  // These two return null for "not yet". `connect` keeps its state in the handle.
  ConnectionHandle accept(uint64_t listener);
  ConnectionHandle connect(oob::Handle& handle, const std::function<Side()>& makeSide);
  void closeListener(uint64_t listener);
  void reap(uintptr_t context);

  void halt(Clock::time_point deadline) { thread_.halt(deadline); }

 private:
  // Needs the lock.
  std::shared_ptr<oob::Channel> dial(const oob::Address& peer) override;

  Clock::duration step(std::vector<pollfd>& watched);
  void countWait(Clock::time_point now);
  std::shared_ptr<ConnectRequest> makeRequest(Side side, oob::Handle handle);
  void onFrame(const std::shared_ptr<oob::Channel>& channel, const oob::Frame& frame);
  void onConnect(const std::shared_ptr<oob::Channel>& channel, const oob::Connect& call);
  void onAnswer(uint64_t request, const oob::Frame& frame);

  const Settings& settings_;
  const Router& router_;
  proto::Peers& peers_;
  telemetry::Counters& counters_;
  std::mutex mutex_;
  oob::Poller poller_;
  std::unordered_map<uint64_t, ucx::Worker*> workers_;
  std::unordered_map<uint64_t, std::shared_ptr<Listener>> listeners_;
  std::unordered_map<uint64_t, std::shared_ptr<ConnectRequest>> requests_;
  std::unordered_map<uint64_t, Clock::time_point> begun_;  // those of both that have no connection yet
  bool warnedOfWait_ = false;
  Clock::time_point nextTick_;
  const Wakeup wakeup_;
  PollingThread thread_;
};

}  // namespace nccl_ucx::net::cm
