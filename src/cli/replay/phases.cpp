#include "cli/replay/phases.h"

#include <algorithm>
#include <queue>

namespace nccl_ucx::cli {
namespace {

// What a connection is taken to cost beyond its buffers, so that their number is bounded too.
constexpr uint64_t kConnectionBytes = 256 << 10;
// A replay that needs less than this is not worth interrupting.
constexpr uint64_t kLeastPhaseBytes = 64 << 20;

// Calls `visit` for the moments of all ranks, merged so that each arrival follows its send. Nothing then
// depends on what comes later, whatever the clocks say.
template <class Visitor>
void merge(const std::vector<std::vector<Moment>>& moments, const ReplayPlan& plan, Visitor visit) {
  std::vector<size_t> next(moments.size());
  std::vector<bool> isWaiting(moments.size());
  std::vector<uint32_t> sent(plan.connections.size());
  std::priority_queue<std::pair<double, size_t>, std::vector<std::pair<double, size_t>>, std::greater<>>
      ready;
  const auto schedule = [&](size_t rank) {
    if (next[rank] == moments[rank].size()) return;
    const Moment& moment = moments[rank][next[rank]];
    isWaiting[rank] = moment.isArrival && moment.message >= sent[moment.connection];
    if (!isWaiting[rank]) ready.emplace(moment.time - moments[rank][0].time, rank);
  };
  for (size_t rank = 0; rank < moments.size(); ++rank) schedule(rank);
  while (!ready.empty()) {
    const size_t rank = ready.top().second;
    ready.pop();
    const Moment& moment = moments[rank][next[rank]++];
    visit(moment);
    sent[moment.connection] += !moment.isArrival;
    schedule(rank);
    if (const int receiver = plan.connections[moment.connection].receiver.rank; isWaiting[receiver])
      schedule(receiver);
  }
}

struct Change {
  size_t connection;
  bool opens;
};

// A connection is in use from its first send to its last arrival.
std::vector<Change> changesInUse(const std::vector<std::vector<Moment>>& moments, const ReplayPlan& plan) {
  std::vector<Change> changes;
  std::vector<size_t> seen(plan.connections.size());
  const auto isOver = [&](size_t id) { return seen[id] == 2 * plan.connections[id].messages.size(); };
  merge(moments, plan, [&](const Moment& moment) {
    if (seen[moment.connection]++ == 0) changes.push_back({moment.connection, true});
    if (isOver(moment.connection)) changes.push_back({moment.connection, false});
  });
  // Something is left over only if the traces contradict each other.
  for (size_t id = 0; id < seen.size(); ++id) {
    if (seen[id] == 0) changes.push_back({id, true});
  }
  for (size_t id = 0; id < seen.size(); ++id) {
    if (!isOver(id)) changes.push_back({id, false});
  }
  return changes;
}

}  // namespace

void planPhases(const std::vector<std::vector<Moment>>& moments, ReplayPlan& plan) {
  const std::vector<Change> changes = changesInUse(moments, plan);
  const auto costOf = [&](const Change& change) {
    const PlannedConnection& connection = plan.connections[change.connection];
    return connection.sender.slots.bytes + connection.receiver.slots.bytes + kConnectionBytes;
  };
  uint64_t inUse = 0;
  uint64_t budget = kLeastPhaseBytes;
  for (const Change& change : changes) {
    inUse = change.opens ? inUse + costOf(change) : inUse - costOf(change);
    budget = std::max(budget, 2 * inUse);
  }

  plan.phases.emplace_back();
  uint64_t held = 0;  // what is in use, and what this phase has finished with
  for (const Change& change : changes) {
    if (!change.opens) {
      inUse -= costOf(change);
      plan.phases.back().finishes.push_back(change.connection);
      continue;
    }
    if (held + costOf(change) > budget) {
      plan.phases.emplace_back();
      held = inUse;
    }
    inUse += costOf(change);
    held += costOf(change);
    plan.phases.back().opens.push_back(change.connection);
    plan.mostBytes = std::max(plan.mostBytes, held);
  }
}

}  // namespace nccl_ucx::cli
