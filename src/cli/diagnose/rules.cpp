#include "cli/diagnose/rules.h"

#include <numeric>
#include <set>

namespace nccl_ucx::cli::diagnose {

std::vector<bool> heldRanks(const Model& model, const Findings& findings) {
  std::vector<bool> held(model.ranks.size());
  for (const Finding& finding : findings) {
    if (finding.kind == Kind::StarvedRank || finding.kind == Kind::StoppedRank ||
        finding.kind == Kind::AbsentRank)
      held[finding.from.rank] = true;
  }
  return held;
}

void blameCommonPorts(const Model& model, const std::vector<const Flow*>& judged, Kind kind,
                      const std::function<std::string(End, const Findings&)>& describe, Findings& links) {
  if (links.size() < 2) return;
  std::ranges::stable_sort(links, std::greater(), &Finding::severity);
  std::vector<std::array<size_t, 2>> flowsAt(model.ports.size());  // inward, and outward
  for (const Flow* flow : judged) {
    ++flowsAt[flow->to.port][0];
    ++flowsAt[flow->from.port][1];
  }
  std::vector<std::vector<size_t>> linksAt(model.ports.size());
  for (size_t i = 0; i < links.size(); ++i) {
    for (const uint32_t port : std::set{links[i].from.port, links[i].to->port}) linksAt[port].push_back(i);
  }
  std::vector<uint32_t> ports(model.ports.size());
  std::iota(ports.begin(), ports.end(), 0);
  std::ranges::stable_sort(ports, std::greater(), [&](uint32_t port) { return linksAt[port].size(); });

  Findings result;
  std::vector<bool> explained(links.size());
  for (const uint32_t port : ports) {
    std::erase_if(linksAt[port], [&](size_t i) { return explained[i]; });
    std::array<size_t, 2> bad{};
    std::set<uint32_t> otherPorts;
    for (const size_t i : linksAt[port]) {
      const bool outward = links[i].from.port == port;
      ++bad[outward];
      otherPorts.insert(outward ? links[i].to->port : links[i].from.port);
    }
    if (otherPorts.size() < 2 || (2 * bad[0] <= flowsAt[port][0] && 2 * bad[1] <= flowsAt[port][1])) continue;
    Findings own;
    for (const size_t i : linksAt[port]) {
      explained[i] = true;
      own.push_back(links[i]);
    }
    const End end = own[0].from.port == port ? own[0].from : *own[0].to;
    Finding& finding = result.emplace_back(Finding{kind, describe(end, own), end, {}, own[0].severity});
    for (const Finding& link : own)
      finding.flows.insert(finding.flows.end(), link.flows.begin(), link.flows.end());
  }
  for (size_t i = 0; i < links.size(); ++i) {
    if (!explained[i]) result.push_back(std::move(links[i]));
  }
  links = std::move(result);
}

}  // namespace nccl_ucx::cli::diagnose
