#pragma once

#include <optional>
#include <string>

namespace nccl_ucx::cli {

// This process's place in a job that srun or mpirun started.
struct Launch {
  int rank = 0;
  int size = 0;
  std::string job;        // the same on every rank, and fit for a file name
  std::string firstHost;  // rank 0's, if the launcher tells
};

// From the launcher's variables. A job of one rank counts as none.
std::optional<Launch> detectLaunch();

}  // namespace nccl_ucx::cli
