#include "cli/bench/text.h"

#include "cli/host/format.h"

namespace nccl_ucx::cli {
namespace {

std::string describe(const Work& work) {
  if (work.pattern == Pattern::PingPong) return "ping-pong " + sizeText(work.bytes);
  return fmt::format("{} {} x {}", work.pattern == Pattern::BothWays ? "both ways" : "stream",
                     sizeText(work.bytes), work.connections);
}

void printSetting(const BenchReport& report, const BenchOptions& options) {
  printParticipants(report.participants);
  const std::string where = report.nodes.size() == 1 ? "Two processes on " + report.nodes[0]
                            : report.nodes.size() == 2
                                ? "Between " + report.nodes[0] + " and " + report.nodes[1]
                                : fmt::format("Among {} nodes", report.nodes.size());
  printLine("# {}; {} memory; payload {}; medians of {} round{}", where, report.memory, report.payload,
            options.rounds, options.rounds == 1 ? "" : "s");
  if (report.participants.size() > 1)
    printLine("# A ratio above 1 means that {} is faster", label(report.participants, 0));
  printLine("#");
}

uint64_t wrongBytes(std::initializer_list<const Comparison*> comparisons) {
  uint64_t wrong = 0;
  for (const Comparison* comparison : comparisons) {
    for (const Figure& figure : comparison->figures) wrong += figure.wrongBytes;
  }
  return wrong;
}

}  // namespace

void printSizeHeading(const BenchReport& report, const BenchOptions& options) {
  printSetting(report, options);
  const bool against = report.participants.size() > 1;
  printLine("# Streams: {} connection{} each way, up to {} deep", options.connections,
            options.connections == 1 ? "" : "s", options.depth);
  printLine("#{:>11} {:^21} {:>10} {:>10}{}", "", "latency", "one way", "both ways",
            against ? fmt::format("{:>8} {:>29}", "", "ratio to " + label(report.participants, 1)) : "");
  printLine("#{:>11} {:>10} {:>10} {:>10} {:>10} {:>7}{}", "size", "time", "p99", "algbw", "algbw", "#wrong",
            against ? "   latency   one way both ways" : "");
  printLine("#{:>11} {:>10} {:>10} {:>10} {:>10}", "(B)", "(us)", "(us)", "(GB/s)", "(GB/s)");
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
  printLine("{:>12} {:>10.2f} {:>10.2f} {:>10.3f} {:>10.3f} {:>7}{}", row.latency.work.bytes, latency.value,
            latency.tail, row.oneWay.figures[0].value, row.bothWays.figures[0].value,
            row.latency.checked ? std::to_string(wrongBytes(columns)) : "N/A", ratios);
}

void printSizeFooter(const BenchReport& report) {
  uint64_t wrong = 0;
  for (const SizeRow& row : report.sizes) wrong += wrongBytes({&row.latency, &row.oneWay, &row.bothWays});
  if (report.sizes.at(0).latency.checked) printLine("# Wrong bytes : {} {}", wrong, wrong ? "FAILED" : "OK");
}

void printSuiteHeading(const BenchReport& report, const BenchOptions& options) {
  printSetting(report, options);
  std::string columns = fmt::format(" {:>9}", label(report.participants, 0));
  for (size_t i = 1; i < report.participants.size(); ++i)
    columns += fmt::format(" {:>9} {:>6}", label(report.participants, i), "ratio");
  printLine("# {:<10} {:<20} {:<4}{}", "row", "size x connections", "unit", columns);
}

void printSuiteRow(const SuiteRow& row) {
  const auto& figures = row.comparison.figures;
  std::string columns = fmt::format(" {:>9.3f}", figures[0].value);
  for (size_t i = 1; i < figures.size(); ++i)
    columns += fmt::format(" {:>9.3f} {:>6.2f}", figures[i].value, row.comparison.ratio(i));
  const Work& work = row.comparison.work;
  printLine("{:<12} {:<20} {:<4}{}", row.name, describe(work),
            work.pattern == Pattern::PingPong ? "us" : "GB/s", columns);
  if (work.streams == 0) return;
  columns = fmt::format(" {:>9.3f}", figures[0].streamRate);
  for (size_t i = 1; i < figures.size(); ++i)
    columns += fmt::format(" {:>9.3f} {:>6.2f}", figures[i].streamRate,
                           figures[0].streamRate / figures[i].streamRate);
  printLine("{:<12} {:<20} GB/s{}", "#  beside", describe({Pattern::Forward, work.streamBytes, work.streams}),
            columns);
}

void printGeometricMeans(const BenchReport& report) {
  const auto print = [](const char* title, const std::vector<double>& means) {
    std::string columns;
    for (const double mean : means) columns += fmt::format(" {:>16.2f}", mean);
    if (!columns.empty()) printLine("{:<48}{}", title, columns);
  };
  print("# geometric mean", report.geometricMeans);
  print("# geometric mean without stream-4k", report.geometricMeansWithoutStream4k);
}

void printScaleHeading(const BenchReport& report, const BenchOptions& options) {
  if (report.rows.empty()) {
    printSetting(report, options);
  } else {
    printLine("#");
  }
  std::string columns;
  for (size_t i = 0; i < options.candidates.size(); ++i)
    columns += fmt::format(" {:>9}", label(report.participants, i));
  printLine("# {:<52} {:<11}{}", "cost (less is better)", "unit", columns);
}

void printScaleRow(const ScaleRow& row) {
  std::string columns;
  for (const double value : row.values) columns += fmt::format(" {:>9.3f}", value);
  printLine("{:<54} {:<11}{}", row.description, row.unit, columns);
}

void printLinkHeading(const BenchReport& report, const BenchOptions& options) {
  printSetting(report, options);
  printLine("# Latency at {}, bandwidth at {}", sizeText(options.minBytes), sizeText(options.maxBytes));
  printLine("# {:<22} {:<24} {:>10} {:>10} {:>12} {:>7}{}", "from", "to", "time (us)", "p99 (us)",
            "algbw (GB/s)", "#wrong", options.candidates.size() > 1 ? "  ratios: time, algbw" : "");
}

void printLink(const Link& link) {
  if (!link.error.empty()) return printLine("{:<24} {:<24} {:>10}", link.from, link.to, "FAILED");
  const Figure& latency = link.latency.figures[0];
  const bool against = link.latency.figures.size() > 1;
  printLine(
      "{:<24} {:<24} {:>10.2f} {:>10.2f} {:>12.3f} {:>7}{}", link.from, link.to, latency.value, latency.tail,
      link.bandwidth.figures[0].value,
      link.latency.checked ? std::to_string(wrongBytes({&link.latency, &link.bandwidth})) : "N/A",
      against ? fmt::format(" {:>13.2f} {:>6.2f}", link.latency.ratio(1), link.bandwidth.ratio(1)) : "");
}

}  // namespace nccl_ucx::cli
