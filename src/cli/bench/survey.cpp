#include "cli/bench/survey.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/bench/compare.h"
#include "cli/bench/text.h"
#include "cli/control/inspect.h"
#include "cli/host/console.h"
#include "cli/host/progress.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli {
namespace {

using Facts = std::map<std::string, std::string>;
using Match = std::pair<Node*, Node*>;

template <class Task>
void inParallel(size_t count, Task task) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) threads.emplace_back(task, i);
}

// One rank for each network stack, since two that share one would talk over loopback and make real links look
// slow. A job on a single machine keeps all its ranks.
std::vector<Node*> chooseNodes(std::deque<Node>& ranks) {
  std::vector<Node*> all;
  all.reserve(ranks.size());
  for (Node& rank : ranks) all.push_back(&rank);
  std::ranges::sort(all, {}, [](const Node* node) { return node->hello().rank; });

  std::vector<Node*> chosen;
  std::set<std::string> stacks;
  for (Node* node : all) {
    if (stacks.insert(node->hello().host + node->hello().network).second) chosen.push_back(node);
  }
  if (chosen.size() == 1) chosen = all;

  std::multiset<std::string> hosts;
  for (const Node* node : chosen) hosts.insert(node->hello().host);
  for (Node* node : chosen) {
    if (hosts.count(node->hello().host) > 1) node->name += formatted("/rank%d", node->hello().rank);
  }
  return chosen;
}

Facts factsOf(const Node& node, const Inspection& info) {
  Facts facts{{"kernel", node.hello().kernel},
              {"plugin", info.plugin.path},
              {"plugin version", info.pluginVersion},
              {"UCX version", info.ucxVersion}};
  for (const DeviceFinding& finding : info.devices) {
    if (!finding.kept) continue;
    std::string& devices = facts["devices"];
    devices +=
        formatted("%s%s (%g GB/s, GPUDirect %s)", devices.empty() ? "" : ", ", finding.device.name.c_str(),
                  finding.device.speed / 8e3, finding.gpuDirect ? "on" : "off");
  }
  for (const Finding& setting : info.settings) facts[setting.name] = setting.value;
  return facts;
}

void findDifferences(const std::vector<Node*>& nodes, std::vector<Facts>& facts, BenchReport& report) {
  std::set<std::string> subjects;
  for (const Facts& ofNode : facts) {
    for (const auto& [what, value] : ofNode) subjects.insert(what);
  }
  for (const std::string& what : subjects) {
    std::map<std::string, size_t> votes;
    for (Facts& ofNode : facts) ++votes[ofNode[what]];
    // In a tie, the lowest rank's value is the usual one.
    const std::string usual =
        (*std::ranges::max_element(facts, {}, [&](Facts& ofNode) { return votes[ofNode[what]]; }))[what];
    for (size_t i = 0; i < nodes.size(); ++i) {
      const std::string& value = facts[i][what];
      if (value == usual) continue;
      report.differences.push_back({nodes[i]->name, what, value, usual});
      console::warn(formatted("%s differs in %s: '%s', against '%s' on %zu of %zu nodes",
                              nodes[i]->name.c_str(), what.c_str(), value.c_str(), usual.c_str(),
                              votes[usual], nodes.size()));
    }
  }
}

// Compares the nodes' set-ups, and returns those on which the plugin starts.
std::vector<Node*> inspectAll(const std::vector<Node*>& nodes, const BenchOptions& options,
                              BenchReport& report) {
  const Step step(formatted("starting the plugin on %zu nodes", nodes.size()));
  std::vector<std::optional<Inspection>> infos(nodes.size());
  inParallel(nodes.size(), [&](size_t i) {
    try {
      Inspection info;
      inspect(*nodes[i], options.verbose, info);
      infos[i] = std::move(info);
    } catch (const std::exception& error) {
      console::fail(error.what());
    }
  });
  std::vector<Node*> working;
  std::vector<Facts> facts;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!infos[i]) continue;
    working.push_back(nodes[i]);
    facts.push_back(factsOf(*nodes[i], *infos[i]));
  }
  findDifferences(working, facts, report);
  return working;
}

// Rounds of a round-robin tournament, in batches that can run at once because no host is in two of their
// matches.
std::vector<std::vector<Match>> schedule(std::vector<Node*> seats, size_t partners) {
  // With an odd number, each round leaves one node out, so one more round makes up for it.
  const bool odd = seats.size() % 2 != 0;
  if (odd) seats.push_back(nullptr);
  std::vector<std::vector<Match>> batches;
  for (size_t round = 0; round < std::min(partners + odd, seats.size() - 1); ++round) {
    std::set<std::string> busy;
    for (size_t i = 0; i < seats.size() / 2; ++i) {
      Node* first = seats[i];
      Node* second = seats[seats.size() - 1 - i];
      if (!first || !second) continue;
      if (busy.contains(first->hello().host) || busy.contains(second->hello().host)) busy.clear();
      if (busy.empty()) batches.emplace_back();
      busy.insert({first->hello().host, second->hello().host});
      batches.back().emplace_back(first, second);
    }
    std::rotate(seats.begin() + 1, seats.end() - 1, seats.end());
  }
  return batches;
}

struct Outcome {
  std::vector<Participant> participants;
  std::array<Link, 2> links;  // a fault may slow one direction only
  std::optional<Pair::Losses> losses{};
};

Outcome play(Node& first, Node& second, const BenchOptions& options) {
  Outcome outcome{{}, {Link{first.name, second.name}, Link{second.name, first.name}}};
  auto& [forward, backward] = outcome.links;
  try {
    Pairs pairs = startPairs(first, second, options);
    for (const Pair& pair : pairs) outcome.participants.push_back(pair.participant());
    openAll(pairs, first, second, options.connections, options.maxBytes, options);
    const int depth = depthFor(options.maxBytes, options);
    forward.latency = backward.latency =
        compare(pairs, {Pattern::PingPong, options.minBytes, 1, depth}, options);
    forward.bandwidth =
        compare(pairs, {Pattern::Forward, options.maxBytes, options.connections, depth}, options);
    backward.bandwidth =
        compare(pairs, {Pattern::Backward, options.maxBytes, options.connections, depth}, options);
    for (Pair& pair : pairs) {
      pair.close();
      pair.finish();
    }
    outcome.losses = pairs[0].losses();
  } catch (const std::exception& error) {
    forward.error = backward.error = error.what();
    console::fail("between " + first.name + " and " + second.name + ": " + error.what());
  }
  return outcome;
}

// The measure is the upper quartile, not the median: one bad node in four spoils half of the links.
void flagSlow(const BenchOptions& options, BenchReport& report) {
  std::vector<double> speeds;
  for (const Link& link : report.links) {
    if (link.error.empty()) speeds.push_back(link.bandwidth.figures[0].value);
  }
  if (speeds.empty()) return;
  std::ranges::sort(speeds);
  const double good = speeds[speeds.size() * 3 / 4];

  std::map<std::string, std::set<std::string>> partners;
  std::map<std::string, std::set<std::string>> slowPartners;
  for (Link& link : report.links) {
    if (!link.error.empty()) continue;
    const double speed = link.bandwidth.figures[0].value;
    link.slow = speed < good * options.slowPercent / 100;
    partners[link.from].insert(link.to);
    if (!link.slow) continue;
    slowPartners[link.from].insert(link.to);
    slowPartners[link.to].insert(link.from);
    console::warn(formatted("slow link from %s to %s: %s, where good links reach %s", link.from.c_str(),
                            link.to.c_str(), rateText(1e9 * speed).c_str(), rateText(1e9 * good).c_str()));
  }
  for (const auto& [node, slow] : slowPartners) {
    if (slow.size() < 2 || slow.size() < partners[node].size()) continue;
    report.slowNodes.push_back(node);
    console::warn(formatted("%s is slow with all %zu of its partners; check its port, cable and load",
                            node.c_str(), slow.size()));
  }
}

}  // namespace

void runSurvey(std::deque<Node>& ranks, const BenchOptions& options, BenchReport& report) {
  const std::vector<Node*> nodes = inspectAll(chooseNodes(ranks), options, report);
  for (const Node* node : nodes) report.nodes.push_back(node->name);
  if (nodes.size() < 2) throw std::runtime_error("fewer than two nodes can be tested");

  const std::vector<std::vector<Match>> batches = schedule(nodes, options.partners);
  size_t pairs = 0;
  for (const std::vector<Match>& batch : batches) pairs += batch.size();
  for (const std::vector<Match>& batch : batches) {
    const Step step(formatted("%zu of %zu pairs tested", report.links.size() / 2, pairs));
    std::vector<Outcome> outcomes(batch.size());
    inParallel(batch.size(),
               [&](size_t i) { outcomes[i] = play(*batch[i].first, *batch[i].second, options); });
    for (const Outcome& outcome : outcomes) {
      if (report.participants.empty()) report.participants = outcome.participants;
      if (outcome.losses) report.losses.push_back(*outcome.losses);
      if (report.links.empty()) printLinkHeading(report, options);
      for (const Link& link : outcome.links) printLink(report.links.emplace_back(link));
    }
  }
  flagSlow(options, report);
}

}  // namespace nccl_ucx::cli
