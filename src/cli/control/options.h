#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/host/errors.h"
#include "cli/host/payload.h"
#include "cli/host/vendor.h"

namespace nccl_ucx::cli {

// One of the things being compared. Each runs in processes of its own.
struct Candidate {
  std::string plugin;                   // empty: bare sockets
  int table = 0;                        // 0: the newest
  std::vector<std::string> settings{};  // NAME=VALUE
  std::string device{};                 // overrides --device
};

inline constexpr int kMaxDepth = 32;
inline constexpr int kMaxConnections = 4096;

// What the subcommands that load a plugin have in common.
struct PluginOptions {
  // --plugin, then --against if given.
  std::vector<Candidate> candidates;
  std::string device;
  const Vendor* vendor = &kNvidia;
  std::string memory;  // "host", the vendor's, or empty for the subcommand's default
  int gpu = 0;
  Payload payload;
  std::chrono::seconds timeout{};
  bool verbose = false;
  bool pin = true;
  int rounds = 3;
  uint64_t checks = 1;
};

}  // namespace nccl_ucx::cli
