#include "cli/diagnose/diagnose.h"

#include <tuple>

#include "cli/diagnose/rules.h"

namespace nccl_ucx::cli::diagnose {
namespace {

// Each communicator, each rank on a port and each end of a dead link would otherwise tell of the same thing.
Findings withoutRepeats(const Model& model, Findings findings) {
  using Subject = std::pair<uint32_t, uint32_t>;
  std::map<std::tuple<Kind, Subject, Subject>, size_t> told;
  Findings kept;
  for (Finding& finding : findings) {
    const auto subjectOf = [&](End end) {
      if (end.port != 0) return Subject(end.port, 0);
      return Subject(0, finding.kind == Kind::LateHost ? model.ranks[end.rank].machine : end.rank);
    };
    const Subject from = subjectOf(finding.from);
    const Subject to = subjectOf(finding.to.value_or(finding.from));
    const auto [known, added] =
        told.try_emplace({finding.kind, std::min(from, to), std::max(from, to)}, kept.size());
    if (added) {
      kept.push_back(std::move(finding));
    } else {
      std::vector<uint32_t>& flows = kept[known->second].flows;
      flows.insert(flows.end(), finding.flows.begin(), finding.flows.end());
    }
  }
  return kept;
}

}  // namespace

size_t countComparable(const Model& model) {
  std::map<int, size_t> classes;
  for (const Flow& flow : model.flows) classes[classOf(model, flow)] += flow.speed > 0;
  size_t count = 0;
  for (const auto& [kind, members] : classes) count += members > 1 ? members : 0;
  return count;
}

std::vector<Finding> findCulprits(Model& model) {
  Findings findings;
  findFaults(model, findings);
  findAbsentRanks(model, findings);
  findStarvedRanks(model, findings);
  findLoss(model, findings);
  findSlowLinks(model, findings);
  followWaits(model, findings);
  findLateRanks(model, findings);
  std::ranges::stable_sort(findings, {},
                           [](const Finding& each) { return std::pair(each.kind, -each.severity); });
  return withoutRepeats(model, std::move(findings));
}

}  // namespace nccl_ucx::cli::diagnose
