#include "cli/report/sampled.h"

#include "cli/host/units.h"

namespace nccl_ucx::cli::report {
namespace {

using telemetry::LinkState;

// The last sample at or before that time, or else the first.
template <class Sample>
const Sample& sampleAt(const std::vector<Sample>& samples, double time) {
  const auto after = std::ranges::upper_bound(samples, time, {}, &Sample::time);
  return after == samples.begin() ? *after : after[-1];
}

// A job is often ended from outside, and its last samples may then show no wait any more. Without a long
// wait, this is the last sample.
const ProcessSample* longestLastWait(const Process& process) {
  const auto waitOf = [](const ProcessSample& sample) {
    return std::max(secondsOf(std::max(sample.oldestTime, sample.connectingTime)), diagnose::kStuckSeconds);
  };
  const ProcessSample* longest = nullptr;
  for (const ProcessSample& sample : process.samples.process) {
    if (sample.time >= process.span().end && (!longest || waitOf(sample) >= waitOf(*longest)))
      longest = &sample;
  }
  return longest;
}

}  // namespace

void addCounts(const Job& job, uint32_t process, Interval period, diagnose::Model& model) {
  const Process& own = job.processes[process];
  if (own.samples.process.empty()) return;
  const ProcessSample& first = sampleAt(own.samples.process, period.begin);
  const ProcessSample& last = sampleAt(own.samples.process, period.end);
  model.ranks[process].cpu.reset();
  if (last.time <= first.time) return;
  const double seconds = (last.time - first.time) / 1e6;
  model.ranks[process].cpu =
      diagnose::cpuOf(last.cpu - first.cpu, last.pausedTime - std::min(first.pausedTime, last.pausedTime),
                      last.cores, seconds);
  for (const auto& [device, samples] : own.samples.ports) {
    const PortSample& before = sampleAt(samples, period.begin);
    const PortSample& after = sampleAt(samples, period.end);
    if (after.time <= before.time) continue;
    model.ports[model.endOf(process, device).port].count(
        after.nic - before.nic, after.ownBytes - std::min(before.ownBytes, after.ownBytes),
        (after.time - before.time) / 1e6);
  }
  for (const LinkSeries& link : own.samples.links) {
    const telemetry::TcpCounts tcp =
        sampleAt(link.samples, period.end).tcp - sampleAt(link.samples, period.begin).tcp;
    model.flows.push_back({.from = model.endOf(process, link.device),
                           .to = model.endOf(own.sampledPeers[link.peer], link.peerDevice),
                           .isTcp = link.samples.back().tcp.packets > 0,
                           .tcp = tcp});
  }
}

bool addLastWaits(const Job& job, diagnose::Model& model) {
  bool isSampled = false;
  for (uint32_t i = 0; i < job.processes.size(); ++i) {
    const Process& process = job.processes[i];
    diagnose::Rank& rank = model.ranks[i];
    rank.hasMoved = false;
    const ProcessSample* sample = longestLastWait(process);
    if (!sample) continue;
    isSampled = true;
    rank.connectingSeconds = secondsOf(sample->connectingTime);
    rank.unconnectedSeconds = secondsOf(sample->unconnectedTime);
    if (sample->oldestTime > 0)
      rank.oldest = {process.sampledPeers[sample->oldestPeer], secondsOf(sample->oldestTime),
                     sample->oldestIsSend};
    for (const LinkSeries& link : process.samples.links) {
      const auto& [time, state, tcp] = sampleAt(link.samples, sample->time);
      const uint32_t peer = process.sampledPeers[link.peer];
      if (time > sample->time || state <= LinkState::FailedOver) continue;
      if (state == LinkState::Lost) return false;  // the recorded fault says it all
      model.ranks[peer].isStopped |= state == LinkState::PeerStopped;
      model.troubles.push_back({state, model.endOf(i, link.device), model.endOf(peer, link.peerDevice)});
    }
  }
  return isSampled;
}

}  // namespace nccl_ucx::cli::report
