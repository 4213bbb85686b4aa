#pragma once

#include "cli/top/job.h"

// What holds a job up. docs/monitoring.md gives the rules. They would rather name nobody than the wrong one.
namespace nccl_ucx::cli::top {

// The gravest first, and a few of each kind at most. None for a healthy job.
std::vector<Finding> diagnose(std::span<const Process> processes);

// Its parts, each of which adds to `findings`.
void findFaults(const Job& job, std::vector<Finding>& findings);
void findSlowLinks(const Job& job, std::vector<Finding>& findings);
void findLateRanks(const Job& job, std::vector<Finding>& findings);
// For a job that stands still, with nothing else found.
void followWaits(const Job& job, std::vector<Finding>& findings);

// Where one port is an end of several of these links, replaces them by a finding of that kind about the port.
// `describe` is given the port and its links, the worst first.
void blameCommonPorts(std::vector<Finding>& links, Finding::Kind kind,
                      std::string (*describe)(const Place& port, const std::vector<Finding>& links));

}  // namespace nccl_ucx::cli::top
