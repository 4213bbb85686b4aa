#pragma once

#include "cli/diagnose/finding.h"

// The one set of rules for what holds a job up. They would rather name nobody than the wrong one, and where
// the evidence fits two causes they name both. test/diagnosis/measure says how often they are right.
namespace nccl_ucx::cli::diagnose {

// The gravest first, and each once. None for a healthy job. It adds the ranks that are known only by being
// absent.
std::vector<Finding> findCulprits(Model& model);

// How many flows have another that their speed can be compared with.
size_t countComparable(const Model& model);

}  // namespace nccl_ucx::cli::diagnose
