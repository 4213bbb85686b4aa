#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/host/launcher.h"
#include "cli/host/vendor.h"

namespace nccl_ucx::cli {

enum ExitCode { kPassed = 0, kFailed = 1, kBadUsage = 2 };

// A mistake on the command line, as opposed to a fault of the machine.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One of the things being compared. Each runs in processes of its own.
struct Candidate {
  std::string plugin;                   // empty: bare sockets
  int table = 0;                        // 0: the newest
  std::vector<std::string> settings{};  // NAME=VALUE
  std::string device{};                 // overrides --device
};

inline constexpr int kMaxDepth = 32;
inline constexpr int kMaxConnections = 4096;

struct Options {
  std::string command;
  // --plugin, then --against if given.
  std::vector<Candidate> candidates;
  std::string device;
  const Vendor* vendor = &kNvidia;
  std::string memory;  // "host", the vendor's, or empty for the subcommand's default
  int gpu = 0;
  std::chrono::seconds timeout{};
  bool json = false;
  bool strict = false;
  bool verbose = false;
  // The variables that NCCL's configuration files set, and the file of each.
  std::map<std::string, std::string> fromFiles;

  uint64_t minBytes = 8;
  uint64_t maxBytes = 0;
  uint64_t stepFactor = 2;
  uint64_t iterations = 0;  // 0: as many as fill `time`
  uint64_t warmup = 8;
  uint64_t checks = 1;
  int connections = 2;
  int depth = 8;
  int rounds = 0;
  std::chrono::milliseconds time{};
  bool pin = true;
  bool suite = false;
  bool scale = false;
  int ranks = 16;
  bool bare = true;
  std::vector<std::string> rows;

  std::optional<std::string> listen;
  std::optional<std::string> connect;
  std::optional<std::string> rendezvous;
  std::optional<Launch> launch;
  int partners = 7;
  int slowPercent = 70;

  std::vector<std::string> files;
};

// Fills `options` as far as it gets. Returns false if it printed help or the version, and throws UsageError.
bool parseOptions(int argc, char** argv, Options& options);

}  // namespace nccl_ucx::cli
