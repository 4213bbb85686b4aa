#pragma once

#include <string>

namespace nccl_ucx::cli {

// The library that the command stands in for, and what goes with it.
struct Vendor {
  std::string library;  // "RCCL"
  std::string stem;     // "rccl", as in librccl-net.so and rccl.conf
  std::string runtime;  // "ROCm"
  std::string memory;   // "rocm", as --memory takes it

  // The file that NCCL_NET_PLUGIN=X means, unless X is a path or a file name already.
  std::string pluginFile(const std::string& plugin) const;
};

inline const Vendor kNvidia{"NCCL", "nccl", "CUDA", "cuda"};
inline const Vendor kAmd{"RCCL", "rccl", "ROCm", "rocm"};

// AMD's on a machine that has its driver and HIP, and not NVIDIA's driver.
const Vendor& vendorOfMachine();

// Loads HIP for the whole process, which is how a plugin knows RCCL. Throws with the cause.
void* loadHip();

}  // namespace nccl_ucx::cli
