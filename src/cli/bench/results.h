#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/control/protocol.h"

// What each subcommand finds out. It is filled in as the work goes on, so that a failure leaves the results
// so far. A vector of figures has one for each participant, in their order, and a ratio above 1 favours the
// first.
namespace nccl_ucx::cli {

struct Participant {
  std::string name;
  std::string path;  // empty: bare sockets
  int table = 0;
  std::string device;
  std::vector<std::string> settings;
};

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

struct InfoReport {
  Loaded plugin;
  std::string pluginVersion;
  std::string ucxVersion;
  std::string ucxPath;
  std::string gpuVendor;
  std::string library;    // NCCL or RCCL
  std::string ncclLoads;  // the plugin that it would pick in this environment
  std::vector<DeviceFinding> devices;
  std::vector<Finding> settings;
  std::vector<Finding> ignored;
};

struct DeviceCheck {
  std::string device;
  std::string memory;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  std::string error{};
};

struct CheckReport {
  std::vector<Participant> participants;
  std::vector<DeviceCheck> checks;
};

enum class Pattern { PingPong, Forward, Backward, BothWays };

struct Work {
  Pattern pattern{};
  uint64_t bytes = 0;
  int connections = 1;
  int depth = 8;
  // Streams that run forward beside a ping-pong, on connections of their own.
  int streams = 0;
  uint64_t streamBytes = 0;
};

// Medians over the rounds.
struct Figure {
  double value = 0;  // microseconds for a ping-pong, and otherwise GB/s
  double tail = 0;   // a ping-pong's 99th percentile
  uint64_t wrongBytes = 0;
  double streamRate = 0;  // GB/s, of the streams beside a ping-pong
};

struct Comparison {
  Work work;
  std::vector<Figure> figures;
  bool checked = false;

  double ratio(size_t other) const {
    const double quotient = figures[0].value / figures[other].value;
    return work.pattern == Pattern::PingPong ? 1 / quotient : quotient;
  }
};

struct SizeRow {
  Comparison latency;
  Comparison oneWay;
  Comparison bothWays;
};

struct SuiteRow {
  std::string name;
  Comparison comparison;
};

// A cost, so less is better.
struct ScaleRow {
  std::string name;
  std::string description;
  std::string unit;
  std::vector<double> values;
};

struct Link {
  std::string from;
  std::string to;
  Comparison latency{};
  Comparison bandwidth{};
  bool slow = false;
  std::string error{};
};

struct Difference {
  std::string node;
  std::string what;
  std::string value;
  std::string usual;
};

struct BenchReport {
  std::string memory;
  std::vector<std::string> nodes;
  std::vector<Participant> participants;
  std::vector<SizeRow> sizes;
  std::vector<SuiteRow> rows;
  // Of the rows' ratios, for each participant after the first. Neither counts a ping-pong beside streams.
  std::vector<double> geometricMeans;
  std::vector<double> geometricMeansWithoutStream4k;
  int ranks = 0;  // in the meshes of `scale`
  std::vector<ScaleRow> scale;
  std::vector<Link> links;
  std::vector<std::string> slowNodes;
  std::vector<Difference> differences;
};

struct ReplayReport {
  std::vector<Participant> participants;
  uint64_t ranks = 0;
  uint64_t connections = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t skippedTransfers = 0;
  double recordedSeconds = 0;
  bool checked = false;
  std::vector<Figure> figures;  // in seconds
};

using Report = std::variant<std::monostate, InfoReport, CheckReport, BenchReport, ReplayReport>;

// The NCCL releases that pick this table when a plugin has them all.
inline const char* ncclReleases(int table) {
  constexpr std::array kReleases = {"2.12",      "2.13-2.18", "2.19",      "2.20-2.23",
                                    "2.24-2.25", "2.26-2.27", "2.28-2.29", "2.30 and later"};
  return kReleases.at(table - 5);
}

}  // namespace nccl_ucx::cli
