#include "cli/bench/text.h"

#include <fmt/format.h>

#include "cli/host/console.h"

namespace nccl_ucx::cli {
namespace {

template <class... Arguments>
void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  console::print(fmt::format(format, std::forward<Arguments>(arguments)...));
}

std::string size(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits[unit]);
}

// Two candidates may be one plugin with different settings.
std::string label(const std::vector<Participant>& participants, size_t index) {
  const bool repeated = index > 0 && participants[index].name == participants[0].name;
  return participants[index].name + (repeated ? "(2)" : "");
}

std::string describe(const Work& work) {
  if (work.pattern == Pattern::PingPong) return "ping-pong " + size(work.bytes);
  return fmt::format("{} {} x {}", work.pattern == Pattern::BothWays ? "both ways" : "stream",
                     size(work.bytes), work.connections);
}

void printSetting(const BenchReport& report, const Options& options) {
  printParticipants(report.participants);
  const std::string where = report.nodes.size() == 1 ? "Two processes on " + report.nodes[0]
                            : report.nodes.size() == 2
                                ? "Between " + report.nodes[0] + " and " + report.nodes[1]
                                : fmt::format("Among {} nodes", report.nodes.size());
  line("# {}; {} memory; medians of {} round{}", where, report.memory, options.rounds,
       options.rounds == 1 ? "" : "s");
  if (report.participants.size() > 1)
    line("# A ratio above 1 means that {} is faster", label(report.participants, 0));
  line("#");
}

uint64_t wrongBytes(std::initializer_list<const Comparison*> comparisons) {
  uint64_t wrong = 0;
  for (const Comparison* comparison : comparisons) {
    for (const Figure& figure : comparison->figures) wrong += figure.wrongBytes;
  }
  return wrong;
}

void printDevice(const DeviceFinding& finding) {
  const Device& device = finding.device;
  line("  {:<14} {}{}", device.name, finding.kept ? "kept" : "dropped",
       finding.reason.empty() ? "" : ": " + finding.reason);
  if (!finding.kept) return;
  line("  {:<14} {:g} Gbit/s, {}", "", device.speed / 1e3,
       device.pciPath.empty() ? "no PCI path" : device.pciPath);
  line("  {:<14} GPUDirect {}", "",
       finding.gpuDirectReason.empty() ? (finding.gpuDirect ? "on" : "off")
                                       : (finding.gpuDirect ? "on: " : "off: ") + finding.gpuDirectReason);
}

}  // namespace

void printInfo(const InfoReport& report) {
  line("Plugin      {} ({}{})", report.plugin.path, report.plugin.name,
       report.pluginVersion.empty() ? "" : ", nccl-ucx " + report.pluginVersion);
  if (!report.ucxPath.empty()) line("UCX         {} ({})", report.ucxPath, report.ucxVersion);
  if (!report.gpuVendor.empty()) line("GPU vendor  {}", report.gpuVendor);
  line("{} loads  {}", report.library, report.ncclLoads.empty() ? "no plugin" : report.ncclLoads);
  line("");
  line("Plugin ABI versions");
  for (const int table : report.plugin.tables) line("  v{:<3} NCCL {}", table, ncclReleases(table));

  const auto section = [](const char* title, const auto& entries, auto print) {
    if (entries.empty()) return;
    line("");
    line("{}", title);
    for (const auto& entry : entries) print(entry);
  };
  section("Devices", report.devices, printDevice);
  section("Settings", report.settings, [](const Finding& setting) {
    line("  {:<48} {}", setting.name + "=" + setting.value, setting.reason);
  });
  section("Ignored variables", report.ignored,
          [](const Finding& variable) { line("  {}: {}", variable.name, variable.reason); });
}

void printParticipants(const std::vector<Participant>& participants) {
  for (size_t i = 0; i < participants.size(); ++i) {
    const Participant& one = participants[i];
    std::string text = one.path.empty() ? "plain TCP sockets" : fmt::format("{} (v{})", one.path, one.table);
    if (!one.device.empty()) text += " on " + one.device;
    for (const std::string& setting : one.settings) text += " " + setting;
    line("# {}: {}", label(participants, i), text);
  }
}

void printCheck(const DeviceCheck& check) {
  const std::string verdict =
      check.error.empty() ? fmt::format("ok ({} messages, {})", check.messages, size(check.bytes)) : "FAILED";
  line("{:<14} {} memory  {}", check.device, check.memory, verdict);
}

void printSizeHeading(const BenchReport& report, const Options& options) {
  printSetting(report, options);
  const bool against = report.participants.size() > 1;
  line("# Streams: {} connection{} each way, up to {} deep", options.connections,
       options.connections == 1 ? "" : "s", options.depth);
  line("#{:>11} {:^21} {:>10} {:>10}{}", "", "latency", "one way", "both ways",
       against ? fmt::format("{:>8} {:>29}", "", "ratio to " + label(report.participants, 1)) : "");
  line("#{:>11} {:>10} {:>10} {:>10} {:>10} {:>7}{}", "size", "time", "p99", "algbw", "algbw", "#wrong",
       against ? "   latency   one way both ways" : "");
  line("#{:>11} {:>10} {:>10} {:>10} {:>10}", "(B)", "(us)", "(us)", "(GB/s)", "(GB/s)");
}

void printSizeRow(const SizeRow& row) {
  const Figure& latency = row.latency.figures[0];
  const auto columns = {&row.latency, &row.oneWay, &row.bothWays};
  std::string ratios;
  for (const Comparison* column : columns) {
    if (column->figures.size() < 2) break;
    ratios += column->figures[1].value > 0 ? fmt::format(" {:>9.2f}", column->ratio(1))
                                           : fmt::format(" {:>9}", "N/A");
  }
  line("{:>12} {:>10.2f} {:>10.2f} {:>10.3f} {:>10.3f} {:>7}{}", row.latency.work.bytes, latency.value,
       latency.tail, row.oneWay.figures[0].value, row.bothWays.figures[0].value,
       row.latency.checked ? std::to_string(wrongBytes(columns)) : "N/A", ratios);
}

void printSizeFooter(const BenchReport& report) {
  uint64_t wrong = 0;
  for (const SizeRow& row : report.sizes) wrong += wrongBytes({&row.latency, &row.oneWay, &row.bothWays});
  if (report.sizes.at(0).latency.checked) line("# Wrong bytes : {} {}", wrong, wrong ? "FAILED" : "OK");
}

void printSuiteHeading(const BenchReport& report, const Options& options) {
  printSetting(report, options);
  std::string columns = fmt::format(" {:>9}", label(report.participants, 0));
  for (size_t i = 1; i < report.participants.size(); ++i)
    columns += fmt::format(" {:>9} {:>6}", label(report.participants, i), "ratio");
  line("# {:<10} {:<20} {:<4}{}", "row", "size x connections", "unit", columns);
}

void printSuiteRow(const SuiteRow& row) {
  const auto& figures = row.comparison.figures;
  std::string columns = fmt::format(" {:>9.3f}", figures[0].value);
  for (size_t i = 1; i < figures.size(); ++i)
    columns += fmt::format(" {:>9.3f} {:>6.2f}", figures[i].value, row.comparison.ratio(i));
  const Work& work = row.comparison.work;
  line("{:<12} {:<20} {:<4}{}", row.name, describe(work), work.pattern == Pattern::PingPong ? "us" : "GB/s",
       columns);
  if (work.streams == 0) return;
  columns = fmt::format(" {:>9.3f}", figures[0].streamRate);
  for (size_t i = 1; i < figures.size(); ++i)
    columns += fmt::format(" {:>9.3f} {:>6.2f}", figures[i].streamRate,
                           figures[0].streamRate / figures[i].streamRate);
  line("{:<12} {:<20} GB/s{}", "#  beside", describe({Pattern::Forward, work.streamBytes, work.streams}),
       columns);
}

void printGeometricMeans(const BenchReport& report) {
  const auto print = [](const char* title, const std::vector<double>& means) {
    std::string columns;
    for (const double mean : means) columns += fmt::format(" {:>16.2f}", mean);
    if (!columns.empty()) line("{:<48}{}", title, columns);
  };
  print("# geometric mean", report.geometricMeans);
  print("# geometric mean without stream-4k", report.geometricMeansWithoutStream4k);
}

void printScaleHeading(const BenchReport& report, const Options& options) {
  if (report.rows.empty()) {
    printSetting(report, options);
  } else {
    line("#");
  }
  std::string columns;
  for (size_t i = 0; i < options.candidates.size(); ++i)
    columns += fmt::format(" {:>9}", label(report.participants, i));
  line("# {:<52} {:<11}{}", "cost (less is better)", "unit", columns);
}

void printScaleRow(const ScaleRow& row) {
  std::string columns;
  for (const double value : row.values) columns += fmt::format(" {:>9.3f}", value);
  line("{:<54} {:<11}{}", row.description, row.unit, columns);
}

void printLinkHeading(const BenchReport& report, const Options& options) {
  printSetting(report, options);
  line("# Latency at {}, bandwidth at {}", size(options.minBytes), size(options.maxBytes));
  line("# {:<22} {:<24} {:>10} {:>10} {:>12} {:>7}{}", "from", "to", "time (us)", "p99 (us)", "algbw (GB/s)",
       "#wrong", options.candidates.size() > 1 ? "  ratios: time, algbw" : "");
}

void printLink(const Link& link) {
  if (!link.error.empty()) return line("{:<24} {:<24} {:>10}", link.from, link.to, "FAILED");
  const Figure& latency = link.latency.figures[0];
  const bool against = link.latency.figures.size() > 1;
  line("{:<24} {:<24} {:>10.2f} {:>10.2f} {:>12.3f} {:>7}{}", link.from, link.to, latency.value, latency.tail,
       link.bandwidth.figures[0].value,
       link.latency.checked ? std::to_string(wrongBytes({&link.latency, &link.bandwidth})) : "N/A",
       against ? fmt::format(" {:>13.2f} {:>6.2f}", link.latency.ratio(1), link.bandwidth.ratio(1)) : "");
}

void printReplayHeading(const ReplayReport& report) {
  printParticipants(report.participants);
  line("# {} ranks, {} connections, {} messages, {}", report.ranks, report.connections, report.messages,
       size(report.bytes));
  line("# The recorded time includes the job's computation; a replay waits only for the network");
  line("#");
  line("# {:<10} {:>12} {:>13} {:>7}", "", "time (ms)", "of recorded", "#wrong");
  line("{:<12} {:>12.3f}", "recorded", report.recordedSeconds * 1e3);
}

void printReplayResult(const ReplayReport& report) {
  const auto& figures = report.figures;
  for (size_t i = 0; i < figures.size(); ++i) {
    line("{:<12} {:>12.3f} {:>12.1f}% {:>7}", label(report.participants, i), figures[i].value * 1e3,
         figures[i].value / report.recordedSeconds * 100,
         report.checked ? std::to_string(figures[i].wrongBytes) : "N/A");
  }
  if (figures.size() < 2) return;
  line("# {} is {:.2f} times as fast as {}", label(report.participants, 0),
       figures[1].value / figures[0].value, label(report.participants, 1));
}

}  // namespace nccl_ucx::cli
