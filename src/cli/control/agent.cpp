#include "cli/control/agent.h"

#include <algorithm>
#include <set>

#include "base/port_name.h"
#include "base/text.h"
#include "cli/host/console.h"
#include "cli/host/progress.h"

namespace nccl_ucx::cli {
namespace {

// How long a failure that blames the peer waits for the peer's own.
constexpr std::chrono::seconds kCauseWait{2};

bool blamesPeer(const Failure& failure) {
  return failure.cause.ends_with("ncclRemoteError");
}

// Any of them may be the one that holds up the rest.
std::string namesOf(const std::vector<Agent*>& agents) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Agent* agent : agents) {
    if (seen.insert(agent->name).second) names.push_back(agent->name);
  }
  if (names.size() > kMostNamed) {
    names[kMostNamed - 1] = formatted("%zu more", names.size() - kMostNamed + 1);
    names.resize(kMostNamed);
  }
  return joined(names, " and ");
}

int findDevice(const std::vector<Device>& devices, const std::string& wanted, const std::string& where) {
  const auto named = std::ranges::find(devices, wanted, &Device::name);
  if (named != devices.end()) return static_cast<int>(named - devices.begin());
  std::string choices;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string& name = devices[i].name;
    // Either may be NCCL's name for a port, or the log's.
    if (wanted == std::to_string(i) || isNameOfPort(name, wanted) || isNameOfPort(wanted, name))
      return static_cast<int>(i);
    choices += formatted("%s%zu (%s)", i ? ", " : "", i, name.c_str());
  }
  throw std::runtime_error(where + ": the plugin has no device " + wanted + "; it has " + choices);
}

}  // namespace

Agent::Agent(Node& node, Start start, bool verbose)
    : name(node.name),
      timeout(node.timeout()),
      node_(node),
      id_(node.addAgent([this](Body message) { take(std::move(message)); })) {
  start.verbose = verbose;
  ask(start);
}

Agent::~Agent() {
  node_.removeAgent(id_);
  ask(Kill{});
}

void Agent::await(const std::vector<Agent*>& agents, const std::string& activity) {
  std::set<Node*> nodes;
  for (Agent* agent : agents) nodes.insert(&agent->node_);
  std::vector<int> descriptors;
  descriptors.reserve(nodes.size());
  for (const Node* node : nodes) descriptors.push_back(node->descriptor());
  const std::chrono::seconds timeout = agents.at(0)->timeout;
  const Step step(namesOf(agents) + ": " + activity);

  Agent* lostPeer = nullptr;  // the first that did
  for (auto deadline = Clock::now() + timeout;; awaitInput(descriptors, deadline)) {
    for (Node* node : nodes) node->deliver();
    std::vector<Agent*> awaited;
    for (Agent* agent : agents) {
      if (!lostPeer) deadline = std::max(deadline, agent->lastProgress_ + timeout);
      if (agent->inbox_.empty()) {
        awaited.push_back(agent);
      } else if (const auto* failure = std::get_if<Failure>(&agent->inbox_.front())) {
        if (!blamesPeer(*failure))
          throw std::runtime_error(agent->explain(agent->name, failure->cause, activity));
        if (lostPeer) continue;
        lostPeer = agent;
        deadline = Clock::now() + kCauseWait;
      }
    }
    if (!awaited.empty() && Clock::now() < deadline) continue;
    if (lostPeer)
      throw NetworkFailure(
          lostPeer->explain(lostPeer->name, std::get<Failure>(lostPeer->inbox_.front()).cause, activity));
    if (awaited.empty()) break;
    throw NetworkFailure(awaited[0]->explain(
        namesOf(awaited), formatted("no progress for %ld s (see --timeout)", timeout.count()), activity));
  }
  for (Agent* agent : agents) {
    for (const std::string& warning : std::exchange(agent->warnings_, {}))
      console::warn(agent->node_.name + ": " + warning);
  }
}

void Agent::take(Body message) {
  if (auto* line = std::get_if<LogLine>(&message)) {
    if (!line->warning) return console::note(name + ": " + line->text);
    warnings_.push_back(std::move(line->text));
  } else if (auto* finding = std::get_if<InitFinding>(&message)) {
    findings_.push_back(std::move(*finding));
  } else if (std::holds_alternative<Ping>(message)) {
    lastProgress_ = Clock::now();
  } else {
    inbox_.push_back(std::move(message));
  }
}

std::string Agent::explain(const std::string& who, const std::string& cause, const std::string& activity) {
  std::string text = who + ", while " + activity + ": " + cause;
  // A plugin explains a failure in its last warning.
  std::vector<std::string> warnings = std::exchange(warnings_, {});
  if (!warnings.empty()) {
    text += ": " + warnings.back();
    warnings.pop_back();
  }
  for (const std::string& warning : warnings) console::warn(node_.name + ": " + warning);
  return text;
}

DeviceChoice chooseDevice(const std::vector<Device>& devices, const std::string& wanted,
                          const std::string& where) {
  if (devices.empty())
    throw std::runtime_error(where + ": the plugin found no device; `nccl-ucx info` says why");
  const std::string_view text = cleaned(wanted);
  if (text.empty()) return {{0}, devices[0]};
  // Some plugins list ports that they have fused themselves.
  const bool listed = std::ranges::count(devices, text, &Device::name) > 0;
  const std::vector<std::string_view> words = listed ? std::vector{text} : split(text, '+');
  if (!listed && std::ssize(words) != std::ranges::count(text, '+') + 1)
    throw UsageError("'" + wanted + "' lacks a device beside a +");
  DeviceChoice choice;
  for (const std::string_view word : words) {
    const int index = findDevice(devices, std::string(cleaned(word)), where);
    const Device& member = devices[index];
    if (std::ranges::count(choice.members, index) > 0)
      throw UsageError(wanted + " names " + member.name + " twice");
    if (choice.members.empty()) {
      choice.device = member;
    } else {
      choice.device.name += "+" + member.name;
      choice.device.cuda = choice.device.cuda && member.cuda;
    }
    choice.members.push_back(index);
  }
  return choice;
}

int prepareDevice(const std::vector<Agent*>& agents, const DeviceChoice& choice) {
  if (choice.members.size() == 1) return choice.members[0];
  return Agent::askAll<Fused>(agents, Fuse{choice.members}, "fusing " + choice.device.name)[0].device;
}

}  // namespace nccl_ucx::cli
