#pragma once

#include "proto/path/pieces.h"
#include "proto/path/transport.h"
#include "simulation/network.h"

namespace nccl_ucx::test::sim {

// One worker's endpoints.
class Nics final : public proto::Transport {
 public:
  // One direction between two endpoints, which outlives its sender.
  class Wire;
  // What the workers of a job share.
  struct Registry {
    std::vector<std::shared_ptr<Wire>> wires;  // by address
    std::map<const std::byte*, size_t> rings;  // that are pinned
    // Sees each put to one of NCCL's buffers before it lands.
    std::function<void(const std::byte* target, size_t size)> onPut;
  };

  Nics(Network& links, Registry& shared, int index, Runner& host)
      : network(links), registry(shared), hostIndex(index), process(host), thread(&host) {}

  proto::EndpointHandle openEndpoint(const oob::PathName& path, proto::Endpoint::Observer& observer) override;
  std::shared_ptr<const proto::Keys> pin(int port, const MemoryRange& range) override;
  uint8_t spareHelpers(int /*port*/) const override { return hostIndex == 0 ? 4 : 0; }
  bool hasCarrier(int /*port*/) const override { return true; }

  Network& network;
  Registry& registry;
  const int hostIndex;
  Runner& process;
  Runner thread;
  proto::Landings landings;
  proto::Coder helpersCoder;
  std::function<void(Bytes)> onPacket;
  Event onEvent;  // after each packet, put, completion or error
};

}  // namespace nccl_ucx::test::sim
