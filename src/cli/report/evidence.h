#pragma once

#include <functional>
#include <span>

#include "cli/diagnose/model.h"
#include "cli/report/lateness.h"
#include "cli/report/link_speeds.h"
#include "cli/report/timeline.h"

namespace nccl_ucx::cli::report {

// What the traces say of a job. A model's ranks are the job's processes, and a timed flow's `label` is its
// link.
class Evidence {
 public:
  Evidence(const Job& job, const Timeline& timeline, const std::vector<LinkSpeed>& speeds);

  // From its first transfer to its last.
  diagnose::Model whole(const std::vector<std::optional<Lateness>>& lateness) const;
  // Calls `visit` with each of the equal parts of that time, and the part's number. Lateness is left out,
  // since every job has moments at which it waits for one rank.
  void forEachPart(double length, const std::function<void(diagnose::Model&, size_t)>& visit) const;
  // The time after its last transfer, if the traces tell of it.
  std::optional<diagnose::Model> end() const;

  // That time, from the start of the timeline.
  Interval traffic() const { return traffic_; }

 private:
  diagnose::Flow flowOf(diagnose::Model& model, uint32_t link, std::span<const Sample> samples,
                        double length) const;

  const Job& job_;
  const Timeline& timeline_;
  const std::vector<LinkSpeed>& speeds_;
  diagnose::Model ranks_;
  Interval traffic_;
};

}  // namespace nccl_ucx::cli::report
