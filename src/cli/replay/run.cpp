#include "cli/replay/run.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/control/pair.h"
#include "cli/control/rounds.h"
#include "cli/host/console.h"
#include "cli/replay/planner.h"
#include "cli/replay/player.h"

namespace nccl_ucx::cli {
namespace {

// An agent for each rank, connected as the job was.
class Job {
 public:
  Job(Node& node, int candidate, const ReplayPlan& plan, Player& player, const PluginOptions& options)
      : plan_(plan), player_(player), asked_(options.candidates[candidate].device) {
    if (asked_.empty()) asked_ = options.device;
    for (const PlannedRank& rank : plan.ranks) {
      Agent& agent = agents_.emplace_back(node, Start{candidate}, options.verbose);
      agent.name = "the process for " + rank.file;
      all_.push_back(&agent);
    }
    const Loaded loaded = Agent::replies<Loaded>(all_, "loading the plugin")[0];
    devices_ = Agent::askAll<Devices>(all_, Init{}, "starting " + loaded.name)[0].devices;
    canFuse_ = loaded.canFuse;
    const DeviceChoice fallback = chooseDevice(devices_, asked_, node.name);
    maxRecvs_ = std::max(1, std::ranges::min(devices_, {}, &Device::maxRecvs).maxRecvs);
    std::set<std::string> used;
    standIns_ = chooseDevices(fallback, used);
    participant = describe(loaded, options.candidates[candidate], joined({used.begin(), used.end()}));
    if (keepsConnections()) connect(plan_.phases[0]);
  }

  // The slowest rank's time in each phase, with the wrong bytes of all.
  Timing play(bool check) {
    ++round_;
    Timing total;
    for (size_t phase = 0; phase < plan_.phases.size(); ++phase) {
      if (!keepsConnections()) connect(plan_.phases[phase]);
      player_.prepare(plan_.phases[phase]);
      for (size_t rank = 0; rank < all_.size(); ++rank)
        all_[rank]->ask(Replay{static_cast<int>(rank), maxRecvs_, round_, check, phase});
      double slowest = 0;
      for (const Timing& timing : Agent::replies<Timing>(all_, "replaying through " + participant.name)) {
        slowest = std::max(slowest, timing.seconds);
        total.wrongBytes += timing.wrongBytes;
      }
      total.seconds += slowest;
      if (!keepsConnections()) close();
    }
    return total;
  }

  void finish() {
    if (keepsConnections()) close();
    Agent::askAll<Done>(all_, Finish{}, "shutting down");
  }

  Participant participant;

 private:
  bool keepsConnections() const { return plan_.phases.size() == 1; }
  void close() { Agent::askAll<Done>(all_, Close{}, "closing connections"); }

  // A fused device is recorded as its members' names, joined by +.
  bool canUse(const std::string& recorded) const {
    const std::vector<std::string_view> members = split(recorded, '+');
    const auto isHere = [&](std::string_view name) {
      return std::ranges::count(devices_, name, &Device::name) > 0;
    };
    return (canFuse_ || members.size() == 1) && std::ranges::all_of(members, isHere);
  }

  // The device that stands for each recorded one.
  std::map<std::string, int> chooseDevices(const DeviceChoice& fallback, std::set<std::string>& used) {
    const int fallbackIndex = prepareDevice(all_, fallback);
    std::map<std::string, int> chosen;
    for (const PlannedConnection& connection : plan_.connections) {
      for (const std::string& recorded : {connection.sender.device, connection.receiver.device}) {
        if (!chosen.emplace(recorded, fallbackIndex).second) continue;
        const bool asRecorded = asked_.empty() && canUse(recorded);
        used.insert(asRecorded ? recorded : fallback.device.name);
        if (asRecorded)
          chosen[recorded] = prepareDevice(all_, chooseDevice(devices_, recorded, all_[0]->name));
      }
    }
    return chosen;
  }

  void connect(const Phase& phase) {
    const auto endOf = [&](const PlannedEnd& end) { return End{standIns_.at(end.device), end.slots.bytes}; };
    const std::string activity = "connecting through " + participant.name;
    std::vector<Listen> listens(all_.size());
    for (const size_t id : phase.opens) {
      const PlannedEnd& receiver = plan_.connections[id].receiver;
      listens[receiver.rank].receivers.push_back(endOf(receiver));
    }
    const auto listeners = Agent::askEach<Handles>(
        all_, [&](size_t rank) { return listens[rank]; }, activity);
    std::vector<Connect> connects(all_.size());
    std::vector<size_t> handlesUsed(all_.size());
    for (const size_t id : phase.opens) {
      const PlannedConnection& connection = plan_.connections[id];
      const int receiver = connection.receiver.rank;
      Connect& request = connects[connection.sender.rank];
      request.senders.push_back(endOf(connection.sender));
      request.handles.push_back(listeners[receiver].handles.at(handlesUsed[receiver]++));
    }
    Agent::askEach<Timing>(
        all_, [&](size_t rank) { return connects[rank]; }, activity);
  }

  const ReplayPlan& plan_;
  Player& player_;
  std::map<std::string, int> standIns_;  // for each recorded device
  std::string asked_;                    // the device; empty: as recorded
  std::deque<Agent> agents_;
  std::vector<Agent*> all_;
  std::vector<Device> devices_;
  bool canFuse_ = false;
  int maxRecvs_ = 1;
  uint8_t round_ = 0;
};

}  // namespace

void runReplay(const std::vector<std::string>& files, const PluginOptions& options, ReplayReport& report) {
  const ReplayPlan plan = planReplay(files);
  report.ranks = plan.ranks.size();
  report.connections = plan.connections.size();
  report.skippedTransfers = plan.skippedTransfers;
  report.recordedSeconds = plan.recordedSeconds;
  report.checked = options.checks > 0;
  for (const PlannedConnection& connection : plan.connections) {
    report.messages += connection.messages.size();
    for (const PlannedMessage& message : connection.messages) report.bytes += message.size;
  }
  if (plan.skippedTransfers > 0) {
    console::warn(
        formatted("left out %lu transfers that cannot be matched at their other end", plan.skippedTransfers));
  }

  // A replay must not record over the traces that it plays.
  unsetenv("NCCL_NET_UCX_TRACE");
  Player player(plan);
  const auto play = [&player](Network& network, Connections& opened, const Replay& request) {
    return player.play(network, opened, request);
  };
  Node node({.candidates = options.candidates, .timeout = options.timeout, .replay = play});
  requireMemory(node, plan.mostBytes * options.candidates.size(), "replay on a larger machine");
  std::deque<Job> jobs;
  for (size_t i = 0; i < options.candidates.size(); ++i) {
    report.participants.push_back(
        jobs.emplace_back(node, static_cast<int>(i), plan, player, options).participant);
  }
  printReplayHeading(report);

  // Checking takes time that the job did not spend, so it has passes of its own.
  std::vector<ReplayFigure> figures(jobs.size());
  interleave(jobs.size(), static_cast<int>(options.checks),
             [&](size_t i) { figures[i].wrongBytes += jobs[i].play(true).wrongBytes; });
  std::vector<std::vector<double>> seconds(jobs.size());
  interleave(jobs.size(), options.rounds,
             [&](size_t i) { seconds[i].push_back(jobs[i].play(false).seconds); });
  for (size_t i = 0; i < jobs.size(); ++i) {
    figures[i].seconds = median(seconds[i]);
    if (figures[i].wrongBytes == 0) continue;
    console::fail(
        formatted("%s delivered %lu wrong bytes", jobs[i].participant.name.c_str(), figures[i].wrongBytes));
  }
  report.figures = figures;
  printReplayResult(report);
  for (Job& job : jobs) job.finish();
}

}  // namespace nccl_ucx::cli
