#pragma once

#include <optional>
#include <string>

namespace nccl_ucx::cli {

// This process's place in a job of several ranks.
struct Launch {
  int rank = 0;
  int size = 0;
  std::string job;        // the same on every rank, and fit for a file name
  std::string firstHost;  // rank 0's, if the launcher tells
  int port = 0;           // for rank 0 to listen on; every rank works out the same one
  int masterPort = 0;     // MASTER_PORT, which is PyTorch's; 0 if it is not set
};

inline constexpr int kDefaultPort = 18517;
inline constexpr const char* kHowToHaveRanks =
    "two or more ranks, from torchrun, srun or mpirun, or from --rank and --size";

// From the launcher's variables. A job of one rank counts as none.
std::optional<Launch> detectLaunch();
// From --rank and --size.
Launch launchByHand(int rank, int size);

}  // namespace nccl_ucx::cli
