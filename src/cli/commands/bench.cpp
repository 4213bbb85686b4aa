#include "cli/bench/compare.h"
#include "cli/bench/suite.h"
#include "cli/bench/survey.h"
#include "cli/bench/text.h"
#include "cli/commands/commands.h"
#include "cli/control/rendezvous.h"
#include "cli/host/console.h"
#include "cli/host/pinning.h"

namespace nccl_ucx::cli {
namespace {

void runSizes(Node& first, Node& second, const Options& options, BenchReport& report) {
  Pairs pairs = startPairs(first, second, options);
  for (const Pair& pair : pairs) report.participants.push_back(pair.participant());
  openAll(pairs, first, second, options.connections, options.maxBytes, options);
  printSizeHeading(report, options);
  for (uint64_t bytes = options.minBytes; bytes <= options.maxBytes;
       bytes = bytes ? bytes * options.stepFactor : 1) {
    const auto measure = [&](Pattern pattern, int connections) {
      return compare(pairs, {pattern, bytes, connections, depthFor(bytes, options)}, options);
    };
    report.sizes.push_back({measure(Pattern::PingPong, 1), measure(Pattern::Forward, options.connections),
                            measure(Pattern::BothWays, options.connections)});
    printSizeRow(report.sizes.back());
  }
  printSizeFooter(report);
  for (Pair& pair : pairs) {
    pair.close();
    pair.finish();
  }
}

}  // namespace

void bench(const Options& options, BenchReport& report) {
  validateRows(options);
  report.memory = options.memory;
  NodeSetup setup{options.candidates, options.timeout, options.device};
  setup.candidates.emplace_back();  // bare sockets
  if (options.launch) {
    setup.job = options.launch->job;
    setup.rank = options.launch->rank;
  }
  setup.remote = options.listen || setup.rank > 0;
  if (setup.rank > 0) return serveRank(options, setup);
  if (options.listen) {
    if (serveListener(options, setup).failed) console::fail("the run failed; the other side says why");
    return;
  }

  std::deque<Node> nodes;
  nodes.emplace_back(setup);
  if (options.launch) {
    gatherRanks(options, setup, nodes);
    return runSurvey(nodes, options, report);
  }
  if (options.connect) {
    joinListener(options, setup, nodes);
  } else if (hasOnlyOneCpu()) {
    console::warn("both sides share one CPU, so the figures are too low; allow two, as with `srun -c 2`");
  }
  for (const Node& node : nodes) report.nodes.push_back(node.name);
  if (options.suite) runSuite(nodes.front(), nodes.back(), options, report);
  if (options.scale) runScale(nodes.front(), nodes.back(), options, report);
  if (!options.suite && !options.scale) runSizes(nodes.front(), nodes.back(), options, report);
}

}  // namespace nccl_ucx::cli
