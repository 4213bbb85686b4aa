#include "cli/control/pair.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace nccl_ucx::cli {
namespace {

// Ports may share a name, and then the index that was asked for tells them apart.
std::string preferring(const std::string& name, const std::string& asked,
                       const std::vector<Device>& devices) {
  const auto index = static_cast<size_t>(parseInteger(asked).value_or(-1));
  if (index < devices.size() && devices[index].name == name) return asked;
  return std::ranges::count(devices, name, &Device::name) > 0 ? name : asked;
}

}  // namespace

DeviceChoice deviceFor(const Agent& agent, const std::vector<Device>& devices, const Candidate& candidate,
                       const PluginOptions& options, const std::string& preferred) {
  const std::string& own = agent.node().hello().device;
  const std::string usual = preferring(preferred, own.empty() ? options.device : own, devices);
  return chooseDevice(devices, candidate.device.empty() ? usual : candidate.device, agent.name);
}

Pair::Pair(Node& first, Node& second, int candidate, const PluginOptions& options,
           const DeviceNames& preferred)
    : first_(first, {candidate, options.pin ? 0 : -1}, options.verbose),
      second_(second, {candidate, options.pin ? 1 : -1}, options.verbose) {
  const Loaded loaded = Agent::replies<Loaded>(both_, "loading the plugin")[0];
  const bool onGpu = options.memory == options.vendor->memory;
  const Init init{
      .gpu = onGpu ? options.gpu : -1, .rocm = options.vendor == &kAmd, .payload = options.payload};
  const auto found = Agent::askAll<Devices>(both_, init, "starting " + loaded.name);
  const bool bare = loaded.path.empty();
  const Candidate given = bare ? Candidate{} : options.candidates.at(candidate);
  for (size_t side = 0; side < both_.size(); ++side) {
    const std::string& where = both_[side]->name;
    const DeviceChoice choice = deviceFor(*both_[side], found[side].devices, given, options, preferred[side]);
    devices_[side] = prepareDevice({both_[side]}, choice);
    const Device& device = choice.device;
    deviceNames_[side] = device.name;
    losses_[side] = {where, device.name, {}};
    if (choice.members.size() == 1) mtus_[side] = device.mtu;
    if (onGpu && !device.cuda) {
      throw std::runtime_error(where + ": " + loaded.name + " does not take " + options.vendor->runtime +
                               " memory on " + device.name + "; `nccl-ucx info` says why");
    }
  }
  participant_ = describe(loaded, given, deviceNames_[0]);
}

std::string Pair::place() const {
  return first_.name == second_.name ? "on " + first_.name
                                     : "between " + first_.name + " and " + second_.name;
}

std::string Pair::describeSide(size_t side) const {
  const std::string mtu = mtus_[side] > 0 ? formatted(", MTU %d", mtus_[side]) : "";
  return both_[side]->name + " (" + deviceNames_[side] + mtu + ")";
}

double Pair::open(int forward, int backward, uint64_t bufferBytes) {
  const auto ends = [&](int side, int count) {
    return std::vector<End>(count, {devices_[side], bufferBytes});
  };
  const std::string activity = "connecting through " + participant_.name;
  first_.ask(Listen{ends(0, backward)});
  second_.ask(Listen{ends(1, forward)});
  const auto listeners = Agent::replies<Handles>(both_, activity);
  first_.ask(Connect{ends(0, forward), listeners[1].handles});
  second_.ask(Connect{ends(1, backward), listeners[0].handles});
  const auto timings = Agent::replies<Timing>(both_, activity);
  opened_ = count();
  return std::max(timings[0].seconds, timings[1].seconds);
}

std::vector<Counted> Pair::count() {
  for (size_t side = 0; side < both_.size(); ++side) both_[side]->ask(Count{deviceNames_[side]});
  return Agent::replies<Counted>(both_, "counting its packets");
}

void Pair::close() {
  const std::vector<Counted> before = std::exchange(opened_, count());
  for (size_t side = 0; side < both_.size(); ++side) {
    losses_[side].counted.tcp += opened_[side].tcp - before[side].tcp;
    losses_[side].counted.nic += opened_[side].nic - before[side].nic;
  }
  Agent::askAll<Done>(both_, Close{}, "closing connections");
}

Timing Pair::run(const Work& work, uint64_t count, uint64_t warmup, bool check) {
  Run run{.bytes = work.bytes,
          .count = count,
          .warmup = warmup,
          .depth = work.depth,
          .sends = work.pattern != Pattern::Backward,
          .receives = work.pattern != Pattern::Forward,
          .pingPong = work.pattern == Pattern::PingPong,
          .leads = true,
          .check = check,
          .serial = ++runs_,
          .streamBytes = work.streamBytes};
  first_.ask(run);
  std::swap(run.sends, run.receives);
  run.leads = false;
  second_.ask(run);
  auto timings = Agent::replies<Timing>(
      both_, formatted("moving messages of %lu bytes through %s", work.bytes, participant_.name.c_str()));
  timings[0].wrongBytes += timings[1].wrongBytes;
  return timings[0];
}

std::vector<Usage> Pair::usage() {
  return Agent::askAll<Usage>(both_, Measure{}, "measuring its resources");
}

void Pair::finish() {
  Agent::askAll<Done>(both_, Finish{}, "shutting down");
}

void requireMemory(const Node& node, uint64_t bytes, const std::string& cure) {
  if (bytes <= node.hello().memoryBytes / 4 * 3) return;
  throw std::runtime_error(formatted("the buffers would take %lu MiB, and %s has %lu MiB of memory; %s",
                                     bytes >> 20, node.name.c_str(), node.hello().memoryBytes >> 20,
                                     cure.c_str()));
}

}  // namespace nccl_ucx::cli
