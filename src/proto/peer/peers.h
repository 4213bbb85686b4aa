#pragma once

#include <unordered_map>

#include "proto/peer/peer_monitor.h"

namespace nccl_ucx::proto {

// This process's monitors, and its answers to those of its peers. Any thread may call.
class Peers {
 public:
  Peers(uint64_t key, const TimeSource& time) : key_(key), time_(time), clock_(time.now()) {}

  uint64_t key() const { return key_; }

  // A monitor lasts for as long as somebody holds it. The first of these dials if there is no socket yet, and
  // the second takes the socket that the peer has called on, unless that is null.
  std::shared_ptr<PeerMonitor> call(uint64_t key, const std::vector<oob::Address>& addresses,
                                    oob::Dialer& dialer);
  std::shared_ptr<PeerMonitor> meet(const oob::PeerInfo& peer, const std::shared_ptr<oob::Channel>& channel);
  // So that all who do not answer are found in the same time.
  void watchAll();

  // False if the frame is neither a ping nor a pong.
  bool onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel);
  void tick(oob::Dialer& dialer);

  // A worker is stuck if it has not called the first of these for a grace.
  void onWorkerTick(uint64_t worker);
  void forgetWorker(uint64_t worker);

 private:
  std::shared_ptr<PeerMonitor> monitorOf(uint64_t key);

  const uint64_t key_;
  const TimeSource& time_;
  mutable std::mutex mutex_;
  RunClock clock_;
  std::unordered_map<uint64_t, std::shared_ptr<PeerMonitor>> monitors_;
  std::unordered_map<uint64_t, Duration> workerTicks_;
};

}  // namespace nccl_ucx::proto
