#pragma once

#include "simulation/network.h"

namespace nccl_ucx::test::sim {

// One host's control sockets. Frames go through their real encoding.
class ControlPort final : public oob::Dialer {
 public:
  using Handler = std::function<void(const oob::Frame&, const std::shared_ptr<oob::Channel>&)>;

  // The kernel's keepalive gives up on a socket after `keepalive`.
  ControlPort(Network& network, Runner& process, Duration keepalive, Handler onFrame)
      : network_(network), process_(process), keepalive_(keepalive), onFrame_(std::move(onFrame)) {}

  // The address's port is that of the link to take.
  std::shared_ptr<oob::Channel> dial(const oob::Address& peer) override;
  // Closes the sockets that it dialled and nobody holds, as the poller does.
  void tick();
  // For a process that has ended.
  void closeAll();

  ControlPort* other = nullptr;
  size_t calls = 0;

 private:
  class Socket;
  class End;

  Network& network_;
  Runner& process_;
  const Duration keepalive_;
  const Handler onFrame_;
  std::vector<std::shared_ptr<End>> ends_;
};

}  // namespace nccl_ucx::test::sim
