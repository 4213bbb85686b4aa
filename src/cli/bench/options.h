#pragma once

#include <optional>

#include "cli/control/options.h"
#include "cli/host/launcher.h"

namespace nccl_ucx::cli {

struct BenchOptions : PluginOptions {
  uint64_t minBytes = 8;
  uint64_t maxBytes = 0;
  uint64_t stepFactor = 2;
  uint64_t iterations = 0;  // 0: as many as fill `time`
  uint64_t warmup = 8;
  int connections = 2;
  int depth = 8;
  std::chrono::milliseconds time{};
  std::chrono::seconds linkTimeout{10};  // for the first messages between two nodes
  bool suite = false;
  bool scale = false;
  int ranks = 16;
  bool bare = true;
  std::vector<std::string> rows;

  std::optional<std::string> listen;
  std::optional<std::string> connect;
  std::optional<std::string> rendezvous;
  std::optional<Launch> launch;
  std::string secret;
  int partners = 7;
  int slowPercent = 70;
};

}  // namespace nccl_ucx::cli
