#include "cli/top/diagnosis.h"

#include <set>
#include <tuple>

namespace nccl_ucx::cli::top {
namespace {

constexpr size_t kMostOfKind = 5;

using PortName = std::pair<std::string, std::string>;

PortName keyOf(const Place& place) {
  return {place.host, place.port};
}

void sortByGravity(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {},
                           [](const Finding& each) { return std::pair(each.kind, -each.severity); });
}

}  // namespace

void blameCommonPorts(std::vector<Finding>& links, Finding::Kind kind,
                      std::string (*describe)(const Place& port, const std::vector<Finding>& links)) {
  sortByGravity(links);
  std::vector<Finding> ports;
  while (ports.size() < kMostOfKind) {
    std::map<PortName, std::set<PortName>> otherEnds;
    for (const Finding& link : links) {
      otherEnds[keyOf(link.from)].insert(keyOf(link.to.value()));
      otherEnds[keyOf(link.to.value())].insert(keyOf(link.from));
    }
    const auto worst =
        std::ranges::max_element(otherEnds, {}, [](const auto& entry) { return entry.second.size(); });
    if (worst == otherEnds.end() || worst->second.size() < 2) break;
    const auto others = std::stable_partition(links.begin(), links.end(), [&](const Finding& link) {
      return keyOf(link.from) == worst->first || keyOf(link.to.value()) == worst->first;
    });
    const std::vector<Finding> ofPort(links.begin(), others);
    links.erase(links.begin(), others);
    const Place port = keyOf(ofPort[0].from) == worst->first ? ofPort[0].from : ofPort[0].to.value();
    ports.push_back({kind, describe(port, ofPort), port, {}, ofPort[0].severity});
  }
  links.insert(links.begin(), ports.begin(), ports.end());
}

std::vector<Finding> diagnose(std::span<const Process> processes) {
  std::vector<Finding> all;
  for (const Job& job : Job::group(processes)) {
    std::vector<Finding> findings;
    findFaults(job, findings);
    findSlowLinks(job, findings);
    findLateRanks(job, findings);
    if (std::ranges::count(findings, Finding::Kind::Failover, &Finding::kind) == std::ssize(findings))
      followWaits(job, findings);
    sortByGravity(findings);

    // Each communicator, and each end of a link, would otherwise tell of the same thing.
    std::map<Finding::Kind, std::set<std::set<std::tuple<std::string, std::string, uint64_t>>>> told;
    const auto subjectOf = [](const Place& place) {
      return std::tuple(place.host, place.port, place.port.empty() ? place.process : 0);
    };
    for (Finding& finding : findings) {
      auto& subjects = told[finding.kind];
      if (subjects.size() < kMostOfKind &&
          subjects.insert({subjectOf(finding.from), subjectOf(finding.to.value_or(finding.from))}).second)
        all.push_back(std::move(finding));
    }
  }
  sortByGravity(all);
  return all;
}

}  // namespace nccl_ucx::cli::top
