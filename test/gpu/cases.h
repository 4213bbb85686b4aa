// The cases, by what they need. They do without Catch2, which a machine with a GPU may lack.
#pragma once

#include <string>
#include <vector>

#include "gpu/checks.h"
#include "support/job.h"

namespace nccl_ucx::test {

struct Case {
  std::string name;
  Variables environment;
  RankBody body;
  int ranks = 2;
};
using Cases = std::vector<Case>;

// A body that runs once the GPU is started and the plugin initialised.
RankBody onGpu(const std::function<void(Rank&, Net&)>& body);
// The checks that staging and GPUDirect share.
Cases commonCases(const Variables& environment, Cuda cuda);

Cases stagedCases();
Cases hostOnlyCases();
Cases noDriverCases();
Cases noCudaBuildCases();
Cases hasGpuDirectCases();
Cases gpuDirectCases();
Cases simulatedCases();
Cases dmaBufCases();
Cases failoverCases();
Cases rcclHostCases();
Cases rocmCases();

}  // namespace nccl_ucx::test
