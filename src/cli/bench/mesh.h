#pragma once

#include <functional>

#include "cli/bench/options.h"
#include "cli/control/pair.h"

namespace nccl_ucx::cli {

// Where meshes run. Even ranks are on the first node and odd ones on the second, which may be the same.
struct MeshSite {
  Node& first;
  Node& second;
  const BenchOptions& options;
  Pair::DeviceNames devices;
};

// New agents of one candidate, with connections between any of them. A rank's connections share their
// buffers, which exist before the first measurement, so all that it gains from then on is the plugin's.
class Mesh {
 public:
  struct Edge {
    size_t from;
    size_t to;
  };

  static constexpr uint64_t kLargestMessage = 512 << 10;

  Mesh(const MeshSite& site, int candidate, size_t ranks);

  // Opens a communicator with a connection for each edge. A rank has its ends in the order of the edges.
  void open(const std::vector<Edge>& edges);
  // On the newest communicator.
  void play(const std::function<Burst(size_t rank)>& burstFor);
  void play(const Burst& burst);
  std::vector<Usage> usage(Measure measure = {});
  // Closes the communicators and ends the agents.
  void finish();

 private:
  template <class Reply>
  std::vector<Reply> askAll(const Body& request, const std::string& activity) {
    return Agent::askEach<Reply>(
        all_, [&](size_t) { return request; }, activity);
  }

  std::deque<Agent> agents_;
  std::vector<Agent*> all_;
  std::vector<int> devices_;
  std::string plugin_;
  uint64_t communicators_ = 0;
};

}  // namespace nccl_ucx::cli
