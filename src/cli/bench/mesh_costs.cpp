#include "cli/bench/mesh_costs.h"

#include <algorithm>

#include "base/text.h"
#include "cli/bench/compare.h"
#include "cli/control/traffic.h"

namespace nccl_ucx::cli {
namespace {

using Edges = std::vector<Mesh::Edge>;
using Usages = std::vector<Usage>;

constexpr double kMiB = 1 << 20;
constexpr Measure kBaseline{true};
constexpr std::chrono::seconds kRest{3};

// In the order of NCCL's all-to-all, where each rank starts with its neighbour.
Edges everyPair(size_t ranks, size_t channels) {
  Edges edges;
  for (size_t step = 1; step < ranks; ++step) {
    for (size_t from = 0; from < ranks; ++from)
      edges.insert(edges.end(), channels, {from, (from + step) % ranks});
  }
  return edges;
}

Usages afterRest(Mesh& mesh) {
  std::this_thread::sleep_for(kRest);
  return mesh.usage();
}

// The most that a rank's `member` stands above its `base` from before.
double mostGained(const Usages& before, int64_t Usage::*base, const Usages& after, int64_t Usage::*member) {
  int64_t most = 0;
  for (size_t rank = 0; rank < before.size(); ++rank)
    most = std::max(most, after[rank].*member - before[rank].*base);
  return static_cast<double>(most);
}

double peakMiB(const Usages& before, const Usages& after) {
  return mostGained(before, &Usage::dataBytes, after, &Usage::peakDataBytes) / kMiB;
}

double heldMiB(const Usages& before, const Usages& after) {
  return mostGained(before, &Usage::dataBytes, after, &Usage::dataBytes) / kMiB;
}

// The first communicator pays for what a process needs only once, so the cost is that of some more.
std::vector<double> communicatorCost(const MeshSite& site, int candidate) {
  constexpr int kCommunicators = 8;
  Mesh mesh(site, candidate, 2);
  const auto addCommunicator = [&] {
    mesh.open(everyPair(2, 2));
    mesh.play({Mesh::kLargestMessage, uint64_t{2} * kBurstDepth});
  };
  addCommunicator();
  // What the first gives back must not be taken off the others' cost.
  std::this_thread::sleep_for(kRest);
  const Usages before = mesh.usage(kBaseline);
  for (int i = 0; i < kCommunicators; ++i) addCommunicator();
  const Usages after = afterRest(mesh);
  mesh.finish();
  return {heldMiB(before, after) / kCommunicators};
}

// Each peer posts 16 MiB at once. Rank 0 is busy meanwhile, as a proxy thread would be: it polls one more
// connection, whose sender is as late as the other receives.
std::vector<double> lateReceiverCost(const MeshSite& site, int candidate, size_t peers) {
  constexpr size_t kChannels = 4;
  Mesh mesh(site, candidate, peers + 1);
  Edges edges(1, {1, 0});
  for (size_t peer = 1; peer <= peers; ++peer) edges.insert(edges.end(), kChannels, {peer, 0});
  const Usages before{mesh.usage(kBaseline)[0]};
  mesh.open(edges);
  mesh.play([&](size_t rank) {
    return Burst{Mesh::kLargestMessage, kBurstDepth, rank == 1 ? 1U : 0, rank == 0 ? peers * kChannels : 0,
                 1.5};
  });
  const Usages after = afterRest(mesh);
  mesh.finish();
  return {peakMiB(before, after), heldMiB(before, after)};
}

std::vector<double> allToAllCost(const MeshSite& site, int candidate, size_t ranks, size_t channels) {
  Mesh mesh(site, candidate, ranks);
  const Usages before = mesh.usage(kBaseline);
  mesh.open(everyPair(ranks, channels));
  mesh.play({Mesh::kLargestMessage, std::max<uint64_t>(channels, 2)});
  const Usages after = afterRest(mesh);
  mesh.finish();
  const auto forEachPeer = [&](int64_t Usage::*member) {
    return mostGained(before, member, after, member) / static_cast<double>(ranks - 1);
  };
  return {peakMiB(before, after), heldMiB(before, after), forEachPeer(&Usage::descriptors),
          forEachPeer(&Usage::tcpPorts)};
}

// Until every connection has carried messages, since a plugin may put off some of the work until then.
double meshSeconds(const MeshSite& site, int candidate, size_t ranks) {
  Mesh mesh(site, candidate, ranks);
  const auto start = Clock::now();
  mesh.open(everyPair(ranks, 1));
  mesh.play({4 << 10, 2});
  const double seconds = secondsSince(start);
  mesh.finish();
  return seconds;
}

}  // namespace

void measureMeshCosts(const MeshSite& site, const std::function<void(ScaleRow)>& add) {
  const size_t candidates = site.options.candidates.size();
  const auto addRows = [&](std::vector<ScaleRow> rows, auto costsOf) {
    for (size_t candidate = 0; candidate < candidates; ++candidate) {
      const std::vector<double> costs = costsOf(static_cast<int>(candidate));
      for (size_t i = 0; i < rows.size(); ++i) rows[i].values.push_back(costs[i]);
    }
    for (ScaleRow& row : rows) add(std::move(row));
  };
  const auto ranks = static_cast<size_t>(site.options.ranks);

  addRows({{"communicator", "memory of a communicator with one peer, at rest", "MiB", {}}},
          [&](int candidate) { return communicatorCost(site, candidate); });

  // Connections grow only with the peers here, so this case can afford more of them than a mesh.
  const size_t peers = std::max(ranks, std::min<size_t>(4 * ranks, 64)) - 1;
  const std::string late = formatted("late receiver of %zu peers: ", peers);
  addRows({{"late-peak", late + "peak memory", "MiB", {}}, {"late-rest", late + "memory at rest", "MiB", {}}},
          [&](int candidate) { return lateReceiverCost(site, candidate, peers); });

  // Like NCCL, give each peer fewer channels as the peers grow.
  const size_t channels = std::clamp<size_t>(128 / ranks, 1, 8);
  const std::string all =
      formatted("all-to-all, %zu ranks x %zu channel%s: ", ranks, channels, channels == 1 ? "" : "s");
  addRows({{"all-to-all-peak", all + "peak memory", "MiB", {}},
           {"all-to-all-rest", all + "memory at rest", "MiB", {}},
           {"peer-descriptors", all + "descriptors", "a peer", {}},
           {"peer-ports", all + "TCP ports", "a peer", {}}},
          [&](int candidate) { return allToAllCost(site, candidate, ranks, channels); });

  std::vector<std::vector<double>> seconds(candidates);
  interleave(candidates, site.options.rounds,
             [&](size_t i) { seconds[i].push_back(meshSeconds(site, static_cast<int>(i), ranks)); });
  addRows({{"mesh-set-up", formatted("setting up a mesh of %zu ranks", ranks), "s", {}}},
          [&](int candidate) { return std::vector{median(seconds[candidate])}; });
}

}  // namespace nccl_ucx::cli
