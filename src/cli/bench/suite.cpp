#include "cli/bench/suite.h"

#include <net/if.h>

#include <algorithm>
#include <cmath>

#include "cli/bench/compare.h"
#include "cli/bench/mesh_costs.h"
#include "cli/bench/text.h"

namespace nccl_ucx::cli {
namespace {

struct Row {
  const char* name;
  Work work;
};

constexpr uint64_t kKiB = 1024;
constexpr std::array<Row, 10> kRows = {{
    {"ping-8", {Pattern::PingPong, 8}},
    {"ping-4k", {Pattern::PingPong, 4 * kKiB}},
    {"ping-64k", {Pattern::PingPong, 64 * kKiB}},
    {"ping-512k", {Pattern::PingPong, 512 * kKiB}},
    {"stream-4k", {Pattern::Forward, 4 * kKiB}},
    {"stream-128k", {Pattern::Forward, 128 * kKiB, 2}},  // NCCL's send/recv
    {"stream-1m", {Pattern::Forward, 1024 * kKiB, 2}},   // its ring all-reduce
    {"both-1m", {Pattern::BothWays, 1024 * kKiB, 2}},
    {"many-128k", {Pattern::Forward, 128 * kKiB, 32}},
    {"hol-8", {.pattern = Pattern::PingPong, .bytes = 8, .streams = 4, .streamBytes = 512 * kKiB}},
}};

constexpr int kSetUpConnections = 512;
constexpr int kIdleConnections = 1000;
constexpr int kManyConnections = 2048;

// "ping" picks every ping-pong.
bool picks(const std::string& word, std::string_view row) {
  return row == word || row.starts_with(word + "-");
}

// Empty if no row counts.
std::vector<double> geometricMeans(const BenchReport& report, std::string_view leftOut) {
  std::vector<double> means;
  for (size_t other = 1; other < report.participants.size(); ++other) {
    double logSum = 0;
    int count = 0;
    for (const SuiteRow& row : report.rows) {
      if (row.name == leftOut || row.comparison.work.streams > 0) continue;
      logSum += std::log(row.comparison.ratio(other));
      ++count;
    }
    if (count > 0) means.push_back(std::exp(logSum / count));
  }
  return means;
}

void finishAll(Pairs& pairs) {
  for (Pair& pair : pairs) pair.finish();
}

// New processes each time, so that the first contact with the peer counts.
std::vector<double> setUpMilliseconds(Node& first, Node& second, const BenchOptions& options,
                                      const Pair::DeviceNames& devices) {
  std::vector<std::vector<double>> samples(options.candidates.size());
  interleave(samples.size(), options.rounds, [&](size_t i) {
    Pair pair(first, second, static_cast<int>(i), options, devices);
    samples[i].push_back(pair.open(kSetUpConnections, 0, 0) * 1e3);
    pair.close();
    pair.finish();
  });
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), median);
  return medians;
}

// Each candidate twice, so that the runs with and without idle connections interleave too.
std::vector<Figure> latencyBesideIdle(Node& first, Node& second, const BenchOptions& options,
                                      const Pair::DeviceNames& devices) {
  const size_t count = options.candidates.size();
  Pairs pairs;
  for (size_t i = 0; i < 2 * count; ++i) {
    Pair& pair = pairs.emplace_back(first, second, static_cast<int>(i % count), options, devices);
    if (i >= count) pair.open(kIdleConnections / 2, kIdleConnections / 2, 0);
  }
  const Work& work = kRows[0].work;
  openAll(pairs, first, second, 1, work.bytes, options);
  std::vector<Figure> figures = compare(pairs, work, options).figures;
  for (size_t i = 0; i < pairs.size(); ++i) {
    pairs[i].close();
    if (i >= count) pairs[i].close();
  }
  finishAll(pairs);
  return figures;
}

// The growth of a member of Usage, on the side where it grew more.
template <class Member>
double growth(const std::vector<Usage>& before, const std::vector<Usage>& after, Member Usage::*member) {
  return static_cast<double>(
      std::max(after[0].*member - before[0].*member, after[1].*member - before[1].*member));
}

std::vector<ScaleRow> footprint(Pairs& pairs) {
  std::vector<ScaleRow> rows = {{"descriptors", "descriptors a connection, at 2,048", "", {}},
                                {"memory", "memory a connection, at 2,048", "KiB", {}},
                                {"idle-cpu", "CPU when idle, with 2,048 open", "% of a core", {}}};
  for (Pair& pair : pairs) {
    const std::vector<Usage> before = pair.usage();
    pair.open(kManyConnections, 0, 0);
    const std::vector<Usage> open = pair.usage();
    const auto start = Clock::now();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const std::vector<Usage> rested = pair.usage();
    rows[0].values.push_back(growth(before, rested, &Usage::descriptors) / kManyConnections);
    rows[1].values.push_back(growth(before, rested, &Usage::residentBytes) / kManyConnections / kKiB);
    rows[2].values.push_back(growth(open, rested, &Usage::cpuSeconds) / secondsSince(start) * 100);
    pair.close();
  }
  return rows;
}

}  // namespace

void validateRows(const BenchOptions& options) {
  for (const std::string& word : options.rows) {
    if (std::ranges::any_of(kRows, [&](const Row& row) { return picks(word, row.name); })) continue;
    std::string text = "--rows: there is no row '" + word + "'; the rows are";
    for (const Row& row : kRows) text.append(" ").append(row.name);
    throw UsageError(text);
  }
}

void runSuite(Node& first, Node& second, const BenchOptions& options, BenchReport& report) {
  Pairs pairs = startPairs(first, second, options);
  const Pair::DeviceNames devices = pairs[0].deviceNames();
  // Sockets set no limit for an RDMA port, or for GPU memory.
  if (options.bare && options.memory == "host" && if_nametoindex(devices[0].c_str()) != 0) {
    pairs.emplace_back(first, second, static_cast<int>(options.candidates.size()), options, devices);
  }
  for (const Pair& pair : pairs) report.participants.push_back(pair.participant());
  printSuiteHeading(report, options);

  for (const Row& row : kRows) {
    const auto picksRow = [&](const std::string& word) { return picks(word, row.name); };
    if (!options.rows.empty() && std::ranges::none_of(options.rows, picksRow)) continue;
    openAll(pairs, first, second, row.work.connections + row.work.streams,
            std::max(row.work.bytes, row.work.streamBytes), options);
    printSuiteRow(report.rows.emplace_back(SuiteRow{row.name, compare(pairs, row.work, options)}));
    for (Pair& pair : pairs) pair.close();
  }
  report.geometricMeans = geometricMeans(report, "");
  // Batching can win that row tenfold, which would hide the rest.
  report.geometricMeansWithoutStream4k = geometricMeans(report, "stream-4k");
  printGeometricMeans(report);
  if (&first != &second) report.losses.push_back(pairs[0].losses());
  finishAll(pairs);
}

void runScale(Node& first, Node& second, const BenchOptions& options, BenchReport& report) {
  Pairs pairs = startPairs(first, second, options);
  const Pair::DeviceNames devices = pairs[0].deviceNames();
  if (report.participants.empty()) {
    for (const Pair& pair : pairs) report.participants.push_back(pair.participant());
  }
  printScaleHeading(report, options);
  const auto add = [&](ScaleRow row) { printScaleRow(report.scale.emplace_back(std::move(row))); };

  add({"set-up", "setting up 512 connections", "ms", setUpMilliseconds(first, second, options, devices)});

  ScaleRow alone{"ping-alone", "8 B latency, no idle connection", "us", {}};
  ScaleRow crowded{"ping-beside-idle", "8 B latency, 1,000 idle connections", "us", {}};
  for (const Figure& figure : latencyBesideIdle(first, second, options, devices)) {
    (alone.values.size() < pairs.size() ? alone : crowded).values.push_back(figure.value);
  }
  add(alone);
  add(crowded);

  for (const ScaleRow& row : footprint(pairs)) add(row);
  finishAll(pairs);

  report.ranks = options.ranks;
  measureMeshCosts({first, second, options, devices}, add);
}

}  // namespace nccl_ucx::cli
