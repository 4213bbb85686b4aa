#include "cli/agent.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/console.h"

namespace nccl_ucx::cli {
namespace {

int findDevice(const std::vector<Device>& devices, const std::string& wanted, const std::string& where) {
  std::string choices;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string& name = devices[i].name;
    // mlx5_0 stands for mlx5_0:1.
    if (wanted == name || wanted == std::to_string(i) || name.starts_with(wanted + ":"))
      return static_cast<int>(i);
    choices += formatted("%s%zu (%s)", i ? ", " : "", i, name.c_str());
  }
  throw std::runtime_error(where + ": the plugin has no device " + wanted + "; it has " + choices);
}

}  // namespace

Agent::Agent(Node& node, Start start, bool verbose)
    : name(node.name), node_(node), id_(++node.lastAgent_), verbose_(verbose) {
  node_.agents_[id_] = this;
  ask(start);
}

Agent::~Agent() {
  node_.agents_.erase(id_);
  ask(Kill{});
}

void Agent::await(const std::vector<Agent*>& agents, const std::string& activity) {
  std::set<Node*> nodes;
  for (Agent* agent : agents) nodes.insert(&agent->node_);
  std::vector<int> descriptors;
  descriptors.reserve(nodes.size());
  for (const Node* node : nodes) descriptors.push_back(node->descriptor());
  const std::chrono::seconds timeout = agents.at(0)->node_.timeout();

  for (auto deadline = Clock::now() + timeout;; awaitInput(descriptors, deadline)) {
    for (Node* node : nodes) node->deliver();
    std::vector<Agent*> awaited;
    for (Agent* agent : agents) {
      deadline = std::max(deadline, agent->lastProgress_ + timeout);
      if (agent->inbox_.empty()) {
        awaited.push_back(agent);
      } else if (const auto* failure = std::get_if<Failure>(&agent->inbox_.front())) {
        agent->fail(failure->cause, activity);
      }
    }
    if (awaited.empty()) break;
    if (Clock::now() >= deadline) {
      awaited[0]->fail(formatted("no progress for %ld s (see --timeout)", timeout.count()), activity);
    }
  }
  for (Agent* agent : agents) {
    for (const std::string& warning : agent->takeWarnings())
      console::warn(agent->node_.name + ": " + warning);
  }
}

void Agent::take(Body message) {
  if (auto* line = std::get_if<LogLine>(&message)) {
    if (verbose_ && !line->warning) console::note(name + ": " + line->text);
    log_.push_back(std::move(*line));
  } else if (std::holds_alternative<Ping>(message)) {
    lastProgress_ = Clock::now();
  } else {
    inbox_.push_back(std::move(message));
  }
}

std::vector<std::string> Agent::takeWarnings() {
  std::vector<std::string> warnings;
  for (; shownLines_ < log_.size(); ++shownLines_) {
    if (log_[shownLines_].warning) warnings.push_back(log_[shownLines_].text);
  }
  return warnings;
}

void Agent::fail(const std::string& cause, const std::string& activity) {
  std::string text = name + ", while " + activity + ": " + cause;
  // A plugin explains a failure in its last warning.
  std::vector<std::string> warnings = takeWarnings();
  if (!warnings.empty()) {
    text += ": " + warnings.back();
    warnings.pop_back();
  }
  for (const std::string& warning : warnings) console::warn(node_.name + ": " + warning);
  throw std::runtime_error(text);
}

DeviceChoice chooseDevice(const std::vector<Device>& devices, const std::string& wanted,
                          const std::string& where) {
  if (devices.empty())
    throw std::runtime_error(where + ": the plugin found no device; `nccl-ucx info` says why");
  DeviceChoice choice;
  for (const std::string_view word : split(cleaned(wanted), '+')) {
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
  return choice.members.empty() ? DeviceChoice{{0}, devices[0]} : choice;
}

int prepareDevice(const std::vector<Agent*>& agents, const DeviceChoice& choice) {
  if (choice.members.size() == 1) return choice.members[0];
  return Agent::askAll<Fused>(agents, Fuse{choice.members}, "fusing " + choice.device.name)[0].device;
}

}  // namespace nccl_ucx::cli
