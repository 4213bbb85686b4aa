#include "cli/bench/run.h"

#include "cli/bench/compare.h"
#include "cli/bench/loss.h"
#include "cli/bench/suite.h"
#include "cli/bench/survey.h"
#include "cli/bench/text.h"
#include "cli/host/console.h"
#include "cli/host/pinning.h"
#include "cli/host/progress.h"

namespace nccl_ucx::cli {
namespace {

void runSizes(Node& first, Node& second, const BenchOptions& options, BenchReport& report) {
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
  if (&first != &second) report.losses.push_back(pairs[0].losses());
}

void serveConnect(const std::string& address, const std::string& secret, const NodeSetup& setup) {
  const Peer leader = acceptPeer(address, describeNode(setup), secret, setup.timeout);
  console::note("serving " + leader.hello.host + ", which chooses the work and prints the results");
  if (serveNode(*leader.channel, setup).failed) console::fail("the run failed; the other side says why");
}

void runLaunched(const Launch& launch, const NodeSetup& setup, const BenchOptions& options,
                 BenchReport& report) {
  const Rendezvous rendezvous{launch, options.rendezvous, options.secret, setup.timeout, describeNode(setup)};
  if (launch.rank > 0) {
    // Rank 0 alone gives the verdict: a launcher ends the job, results and all, when any rank fails.
    serveNode(*connectToRankZero(rendezvous).channel, setup);
    return;
  }
  std::deque<Node> nodes;
  nodes.emplace_back(setup);
  const Progress progress;
  const std::string missing =
      acceptRanks(rendezvous, [&](Peer peer) { nodes.emplace_back(std::move(peer), setup.timeout); });
  if (!missing.empty()) console::fail(missing);
  runSurvey(nodes, options, report);
  findLoss(report);
}

}  // namespace

void runBench(const BenchOptions& options, BenchReport& report) {
  validateRows(options);
  report.memory = options.memory;
  report.payload = options.payload.name;
  NodeSetup setup{options.candidates, options.timeout, options.device};
  setup.candidates.emplace_back();  // bare sockets
  setup.remote = options.listen || (options.launch && options.launch->rank > 0);
  if (options.launch) return runLaunched(*options.launch, setup, options, report);
  if (options.listen) return serveConnect(*options.listen, options.secret, setup);

  std::deque<Node> nodes;
  nodes.emplace_back(setup);
  std::optional<Progress> progress;
  if (options.connect) {
    progress.emplace();
    nodes.emplace_back(connectToPeer(*options.connect, describeNode(setup), options.secret, setup.timeout),
                       setup.timeout);
  } else if (hasOnlyOneCpu()) {
    console::warn("both sides share one CPU, so the figures are too low; allow two, as with `srun -c 2`");
  }
  for (const Node& node : nodes) report.nodes.push_back(node.name);
  if (options.suite) runSuite(nodes.front(), nodes.back(), options, report);
  if (options.scale) runScale(nodes.front(), nodes.back(), options, report);
  if (!options.suite && !options.scale) runSizes(nodes.front(), nodes.back(), options, report);
  findLoss(report);
}

}  // namespace nccl_ucx::cli
