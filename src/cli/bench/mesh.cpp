#include "cli/bench/mesh.h"

#include "base/text.h"
#include "cli/control/traffic.h"

namespace nccl_ucx::cli {

Mesh::Mesh(const MeshSite& site, int candidate, size_t ranks) {
  constexpr uint64_t kBufferBytes = kBurstDepth * kLargestMessage;
  const size_t nodes = site.first.hello().host == site.second.hello().host ? 1 : 2;
  for (const Node* node : {&site.first, &site.second})
    requireMemory(*node, 2 * kBufferBytes * ranks / nodes, "lower --ranks");

  for (size_t rank = 0; rank < ranks; ++rank) {
    Node& node = rank % 2 == 0 ? site.first : site.second;
    Agent& agent = agents_.emplace_back(node, Start{candidate}, site.options.verbose);
    agent.name = formatted("rank %zu of %zu on %s", rank, ranks, node.name.c_str());
    all_.push_back(&agent);
    node.deliver();  // or the replies so far could fill the channel
  }
  plugin_ = Agent::replies<Loaded>(all_, "loading the plugin")[0].name;
  const auto found = askAll<Devices>(Init{.sharedBufferBytes = kBufferBytes}, "starting " + plugin_);
  for (size_t rank = 0; rank < ranks; ++rank) {
    const DeviceChoice choice =
        deviceFor(*all_[rank], found[rank].devices, site.options.candidates.at(candidate), site.options,
                  site.devices[rank % 2]);
    devices_.push_back(prepareDevice({all_[rank]}, choice));
  }
}

void Mesh::open(const std::vector<Edge>& edges) {
  const std::string activity = "connecting through " + plugin_;
  std::vector<Listen> listens(all_.size(), {.receivers = {}, .communicator = ++communicators_});
  for (const Edge& edge : edges) listens[edge.to].receivers.push_back({devices_[edge.to]});
  const auto listeners = Agent::askEach<Handles>(
      all_, [&](size_t rank) { return std::move(listens[rank]); }, activity);

  std::vector<Connect> connects(all_.size());
  std::vector<size_t> taken(all_.size());
  for (const Edge& edge : edges) {
    connects[edge.from].senders.push_back({devices_[edge.from]});
    connects[edge.from].handles.push_back(listeners[edge.to].handles.at(taken[edge.to]++));
  }
  Agent::askEach<Timing>(
      all_, [&](size_t rank) { return std::move(connects[rank]); }, activity);
}

void Mesh::play(const std::function<Burst(size_t rank)>& burstFor) {
  Agent::askEach<Done>(all_, burstFor, "moving messages through " + plugin_);
}

void Mesh::play(const Burst& burst) {
  play([&](size_t) { return burst; });
}

std::vector<Usage> Mesh::usage(Measure measure) {
  return askAll<Usage>(measure, "measuring its resources");
}

void Mesh::finish() {
  for (; communicators_ > 0; --communicators_) askAll<Done>(Close{}, "closing connections");
  askAll<Done>(Finish{}, "shutting down");
}

}  // namespace nccl_ucx::cli
