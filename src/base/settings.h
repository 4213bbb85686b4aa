#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>

namespace nccl_ucx {

using Environment = std::map<std::string, std::string, std::less<>>;
Environment processEnvironment();

enum class DataPath { Auto, Tagged, Direct };
enum class GpuMemory { Auto, Off, Staged };

struct Settings {
  DataPath path{};
  GpuMemory gpuMemory{};
  std::chrono::seconds peerTimeout{};
  std::chrono::seconds stallWarning{};
  std::string trace;
  unsigned flows{};
  size_t eagerWindow{};
};

// Throws on a bad value, with the accepted form; warns of a misspelt name.
Settings parseSettings(const Environment& environment);

}  // namespace nccl_ucx
