#pragma once

#include "cli/control/node.h"

namespace nccl_ucx::cli {

struct Finding {
  std::string name;
  std::string value;
  std::string reason;
};

struct DeviceFinding {
  Device device;
  bool kept = false;
  std::string reason{};
  bool gpuDirect = false;
  std::string gpuDirectReason{};
};

struct Inspection {
  Loaded plugin;
  std::string pluginVersion;
  std::string ucxVersion;
  std::string ucxPath;
  std::string gpuVendor;
  std::vector<DeviceFinding> devices;
  std::vector<Finding> settings;
  std::vector<Finding> ignored;
};

// Starts the node's first candidate and learns its set-up from NCCL's ABI and, if it has them, from its
// findings. If that throws, `report` holds what was learnt before the failure.
void inspect(Node& node, bool verbose, Inspection& report);

}  // namespace nccl_ucx::cli
