#pragma once

#include "proto/session/closing.h"
#include "proto/session/handshake.h"
#include "simulation/channel.h"
#include "simulation/endpoint.h"

namespace nccl_ucx::test::sim {

// The plugin in one process, with the threads that tick it and hand it frames.
class Process {
 public:
  // One for each communicator.
  struct Worker {
    Worker(Process& owner, Nics::Registry& registry)
        : nics(owner.network_, registry, owner.index_, owner.runner) {}

    Nics nics;
    std::optional<proto::Engine> engine;
  };

  Process(Network& network, Nics::Registry& registry, int index, const Settings& settings,
          size_t workerCount);

  oob::PeerInfo describe() const;
  // With no word to the peer.
  void kill();

  Runner runner;
  ControlPort control;
  proto::ProcessContext context;
  std::deque<Worker> workers;
  std::vector<oob::Address> addresses;
  // Takes the frames of handshakes.
  ControlPort::Handler onHandshake;
  // Called whenever something may have changed for NCCL.
  Event onEvent;

 private:
  void every(Duration interval, Runner& thread, const Event& event);
  void onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel);

  Network& network_;
  const int index_;
  const Settings& settings_;
};

}  // namespace nccl_ucx::test::sim
