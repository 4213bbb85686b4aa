#include "cli/top/findings.h"

#include <set>

#include "cli/diagnose/diagnose.h"
#include "cli/top/evidence.h"

namespace nccl_ucx::cli::top {

std::vector<Finding> findingsIn(std::span<const Process> processes) {
  constexpr size_t kMostOfKind = 5;
  std::set<std::string> ids;
  for (const Process& process : processes) ids.insert(process.origin.job);
  std::vector<Finding> all;
  for (const Job& job : Job::group(processes)) {
    diagnose::Model model = modelOf(job);
    const std::string& id = job.processes()[0]->origin.job;
    const std::string prefix = ids.size() > 1 && !id.empty() ? "job " + id + ": " : "";
    std::map<diagnose::Kind, size_t> counts;
    for (const diagnose::Finding& found : diagnose::findCulprits(model)) {
      if (++counts[found.kind] > kMostOfKind) continue;
      Finding& finding =
          all.emplace_back(Finding{found.kind, prefix + found.text, id, model.placeOf(found.from)});
      if (found.to) finding.to = model.placeOf(*found.to);
      if (found.kind == diagnose::Kind::LateHost) finding.from = {finding.from.host};
    }
  }
  std::ranges::stable_sort(all, {}, &Finding::kind);
  return all;
}

}  // namespace nccl_ucx::cli::top
