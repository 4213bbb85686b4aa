#pragma once

#include "cli/control/pair.h"

// What `bench` finds out. A vector of figures has one for each participant, in their order, and a ratio above
// 1 favours the first.
namespace nccl_ucx::cli {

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
  std::string payload;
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
  std::vector<Pair::Losses> losses;  // of the first participant, between different nodes
  Json findings = Json::array();
};

void addMembers(Json& json, const BenchReport& report);

}  // namespace nccl_ucx::cli
