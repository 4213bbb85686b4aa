#include "cli/report/analysis.h"

#include <limits>
#include <map>
#include <numeric>

#include "cli/report/clocks.h"
#include "cli/report/matching.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kMostFindingsOfAKind = 16;

std::string slownessText(const Analysis& analysis, const SlowLink& slow) {
  std::string when;
  if (!slow.throughout) {
    const Process& receiver = analysis.job.processes[analysis.job.links[slow.link].to.process];
    when = " between " +
           timeText(std::max(0.0, analysis.timeline.sinceStart(receiver, slow.sample.span.begin))) + " and " +
           timeText(analysis.timeline.sinceStart(receiver, slow.sample.span.end));
  }
  const double speed = slow.throughout ? *analysis.speeds[slow.link].speed() : slow.sample.speed();
  return "ran at " + speedText(speed) + when + ", where a typical link reaches " +
         speedText(slow.expectedSpeed()) +
         (slow.sample.sharing() > 1.5 ? " on a port that is shared as much." : ".");
}

Finding describe(const Analysis& analysis, const Bottleneck& bottleneck) {
  const Job& job = analysis.job;
  const SlowLink& slowest = bottleneck.links[0];
  const Link& link = job.links[slowest.link];
  const std::string route = "from " + nameOf(job, link.from) + " to " + nameOf(job, link.to);
  if (!bottleneck.port) {
    return {"slowLink",
            "Slow link",
            "The link " + route + " " + slownessText(analysis, slowest) +
                " Check those two ports, their cables and the route between them.",
            slowest.link,
            {}};
  }
  return {"slowPort", "Slow port",
          "Port " + deviceOf(job, *bottleneck.port) + " of " +
              nameOf(job.processes[bottleneck.port->process]) + " is common to " +
              counted(bottleneck.links.size(), "slow link") + ". The slowest, " + route + ", " +
              slownessText(analysis, slowest) + " Check that port, its cable and its port on the switch.",
          slowest.link, bottleneck.port};
}

Finding describe(const Analysis& analysis, const Straggler& straggler) {
  const Process& process = analysis.job.processes[straggler.process];
  const Lateness& lateness = *analysis.ranks.lateness[straggler.process];
  const std::string who = (straggler.wholeMachine ? "the host of " : "") + nameOf(process);
  const std::string text = "Peers waited " + timeText(lateness.time) + " for " + who + ", " +
                           percentText(lateness.share()) + " of its time, in " +
                           counted(lateness.pauses, "pause") +
                           " during which it had posted nothing. The typical rank was waited for " +
                           timeText(analysis.ranks.typicalTime) + ". Look at " +
                           (straggler.wholeMachine ? "that host's GPUs, CPUs" : "its GPU, its CPU") +
                           " and its input, not at the network.";
  return {straggler.wholeMachine ? "lateHost" : "lateRank",
          straggler.wholeMachine ? "Late host" : "Late rank",
          text,
          {},
          LinkEnd{straggler.process}};
}

// One finding for each kind of fault, which names the process that had it first: a lost peer or a stall soon
// spreads to every rank.
std::vector<Finding> describeFaults(const Analysis& analysis) {
  struct Known {
    const char* name;
    const char* kind;
    const char* title;
  };
  constexpr Known kKnown[] = {{"failover", "failover", "Failover"},
                              {"peer lost", "peerLost", "Lost peer"},
                              {"stall", "stall", "Stall"}};
  const Job& job = analysis.job;
  std::vector<Finding> findings;
  for (const Known& known : kKnown) {
    const TracedFault* first = nullptr;
    double firstTime = std::numeric_limits<double>::infinity();
    LinkEnd where;
    size_t count = 0;
    for (uint32_t i = 0; i < job.processes.size(); ++i) {
      for (const TracedFault& fault : job.processes[i].faults) {
        if (fault.name != known.name) continue;
        ++count;
        const double time = analysis.timeline.sinceStart(job.processes[i], fault.time);
        if (time >= firstTime) continue;
        first = &fault;
        firstTime = time;
        where.process = i;
      }
    }
    if (!first) continue;
    const auto device = std::ranges::find(job.devices, first->device);
    if (device != job.devices.end()) where.device = static_cast<uint32_t>(device - job.devices.begin());
    std::string text = "At " + timeText(std::max(0.0, firstTime)) + ", " +
                       nameOf(job.processes[where.process]) + " recorded: " + faultText(*first) + ".";
    if (count > 1) text += " This is the first of " + grouped(count) + ".";
    findings.push_back({known.kind, known.title, text, {}, where});
  }
  return findings;
}

template <class Culprit>
void addFindings(Analysis& analysis, const std::vector<Culprit>& culprits, const std::string& what) {
  const size_t listed = std::min(culprits.size(), kMostFindingsOfAKind);
  for (size_t i = 0; i < listed; ++i) analysis.findings.push_back(describe(analysis, culprits[i]));
  if (listed == culprits.size()) return;
  analysis.findings.push_back(
      {"more",
       "More",
       "The worst " + grouped(listed) + " of " + grouped(culprits.size()) + " " + what + " are named.",
       {},
       {}});
}

void summarise(Analysis& analysis) {
  const Job& job = analysis.job;
  uint64_t bytes = 0;
  for (const Link& link : job.links) bytes += link.bytes;
  analysis.summary = counted(job.processes.size(), "process") + ", " + counted(job.links.size(), "link") +
                     ": " + bytesText(static_cast<double>(bytes)) + " in " +
                     counted(job.deliveries.size(), "message") + " over " +
                     timeText(analysis.timeline.length);
  const auto judged = std::ranges::count_if(analysis.ranks.lateness, &std::optional<Lateness>::has_value);
  analysis.scope = "Compared the speed of " + grouped(analysis.links.compared) + " of " +
                   counted(job.links.size(), "link") + ", and the lateness of " + grouped(judged) + " of " +
                   counted(job.processes.size(), "process") + ".";
}

}  // namespace

std::vector<uint32_t> Analysis::slowestLinks(size_t count) const {
  std::vector<uint32_t> order(job.links.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(count), {}, [&](uint32_t link) {
    return std::tuple(!isSlow[link], speeds[link].speed().value_or(std::numeric_limits<double>::infinity()),
                      link);
  });
  order.resize(count);
  return order;
}

Analysis analyse(const std::vector<std::string>& files) {
  Analysis analysis;
  Job& job = analysis.job = matchEnds(readRecording(files));
  analysis.timeline = timelineOf(job, alignClocks(job));
  analysis.speeds = measureLinks(job);
  analysis.links = findBottlenecks(job, analysis.speeds);
  analysis.ranks = findStragglers(job);

  analysis.isSlow.resize(job.links.size());
  for (const Bottleneck& bottleneck : analysis.links.bottlenecks) {
    for (const SlowLink& slow : bottleneck.links) analysis.isSlow[slow.link] = true;
  }
  analysis.isLate.resize(job.processes.size());
  for (const Straggler& straggler : analysis.ranks.stragglers) analysis.isLate[straggler.process] = true;

  addFindings(analysis, analysis.links.bottlenecks, "slow links and ports");
  addFindings(analysis, analysis.ranks.stragglers, "late ranks and hosts");
  for (Finding& finding : describeFaults(analysis)) analysis.findings.push_back(std::move(finding));
  summarise(analysis);
  return analysis;
}

}  // namespace nccl_ucx::cli::report
