#pragma once

#include <functional>

#include "cli/diagnose/finding.h"

// The rules, in the order in which they run. Each adds to `findings`, and leaves alone what those already
// there explain.
namespace nccl_ucx::cli::diagnose {

using Findings = std::vector<Finding>;

void findFaults(const Model& model, Findings& findings);
void findAbsentRanks(Model& model, Findings& findings);
void findStarvedRanks(const Model& model, Findings& findings);
void findLoss(const Model& model, Findings& findings);
void findSlowLinks(const Model& model, Findings& findings);
// For a job that stands still, with nothing else found.
void followWaits(const Model& model, Findings& findings);
void findLateRanks(const Model& model, Findings& findings);

// For each rank, whether it lacks CPU, is stopped or is absent. What is measured of its links then says
// nothing about them.
std::vector<bool> heldRanks(const Model& model, const Findings& findings);

// Replaces findings about links that have a port in common by one about that port. They must lead to several
// other ports, or either end could be at fault, and be most of the port's `judged` flows in one direction.
// `describe` is given the port and its links, the worst first.
void blameCommonPorts(const Model& model, const std::vector<const Flow*>& judged, Kind kind,
                      const std::function<std::string(End, const Findings&)>& describe, Findings& links);

// The speeds of flows compare only within a class. Those within a host name may be loopback.
inline int classOf(const Model& model, const Flow& flow) {
  return 2 * flow.isTcp + (model.ranks[flow.from.rank].place.host == model.ranks[flow.to.rank].place.host);
}

}  // namespace nccl_ucx::cli::diagnose
