#include "cli/report/findings.h"

#include <limits>
#include <map>
#include <set>

#include "cli/diagnose/diagnose.h"
#include "cli/report/evidence.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

using diagnose::Kind;

constexpr size_t kMostFindingsOfAKind = 16;
constexpr double kShortestPart = 2e6;
constexpr double kMostParts = 512;
// A long job has many parts, so what passes must recur: in this many of them, each soon after the last.
constexpr size_t kFewestPartsInEpisode = 3;
constexpr size_t kLongestStep = 3;

// A finding that no longer needs its model.
struct Culprit {
  Culprit(const diagnose::Model& model, const diagnose::Finding& found)
      : kind(found.kind), rank(found.from.rank), severity(found.severity) {
    const diagnose::KindName& names = diagnose::namesOf(kind);
    finding = {names.name, names.title, found.text + "."};
    finding.text[0] = static_cast<char>(std::toupper(finding.text[0]));
    (found.to ? finding.from : finding.process) = model.placeOf(found.from);
    if (found.to) finding.to = model.placeOf(*found.to);
    for (const uint32_t number : found.flows) {
      const diagnose::Flow& flow = model.flows[number];
      if (!finding.from)
        std::tie(finding.from, finding.to) = std::pair(model.placeOf(flow.from), model.placeOf(flow.to));
      if (flow.label) links.push_back(*flow.label);
      routes.emplace_back(flow.from.rank, flow.to.rank);
    }
    if (routes.empty()) routes.emplace_back(rank, rank);
  }

  Kind kind;
  uint32_t rank;
  double severity;
  Finding finding;
  std::vector<uint32_t> links;                        // the slow ones
  std::vector<std::pair<uint32_t, uint32_t>> routes;  // from rank to rank, which it explains
};

struct Episode {
  Culprit worst;
  size_t firstPart;
  size_t lastPart;
  size_t parts = 0;
};

// The longest one for each culprit, with ports ahead of links.
std::vector<Culprit> findEpisodes(const Evidence& evidence) {
  using Subject = std::tuple<Kind, uint32_t, uint32_t, std::optional<diagnose::End>>;
  const Interval traffic = evidence.traffic();
  const double length = std::max(kShortestPart, traffic.length() / kMostParts);
  if (traffic.length() <= length * (kFewestPartsInEpisode - 1)) return {};
  std::map<Subject, Episode> running;
  std::map<Subject, Episode> longest;
  evidence.forEachPart(length, [&](diagnose::Model& model, size_t part) {
    std::erase_if(running, [&](const auto& entry) { return part > entry.second.lastPart + kLongestStep; });
    for (const diagnose::Finding& found : diagnose::findCulprits(model)) {
      const bool isPort = found.from.port != 0 && !found.to;
      const Subject subject(found.kind, found.from.port, isPort ? 0 : found.from.rank, found.to);
      const Culprit culprit(model, found);
      Episode& episode = running.try_emplace(subject, Episode{culprit, part, part}).first->second;
      if (culprit.severity > episode.worst.severity) episode.worst = culprit;
      episode.lastPart = part;
      const auto known = longest.find(subject);
      if (++episode.parts >= (known == longest.end() ? kFewestPartsInEpisode : known->second.parts))
        longest.insert_or_assign(subject, episode);
    }
  });
  std::vector<Culprit> culprits;
  for (auto& [subject, episode] : longest) {
    const auto timeOf = [&](size_t part) {
      return timeText(std::min(traffic.begin + length * static_cast<double>(part), traffic.end));
    };
    episode.worst.finding.text +=
        " That was so between " + timeOf(episode.firstPart) + " and " + timeOf(episode.lastPart + 1) + ".";
    culprits.push_back(std::move(episode.worst));
  }
  return culprits;
}

// An episode counts if it is on a route that nothing else has explained.
void addEpisodes(std::vector<Culprit> episodes, std::vector<Culprit>& culprits) {
  std::set<std::pair<uint32_t, uint32_t>> explained;
  for (const Culprit& culprit : culprits) explained.insert(culprit.routes.begin(), culprit.routes.end());
  for (Culprit& episode : episodes) {
    if (std::ranges::all_of(episode.routes, [&](const auto& route) {
          return explained.contains(route) || explained.contains({route.first, route.first}) ||
                 explained.contains({route.second, route.second});
        }))
      continue;
    explained.insert(episode.routes.begin(), episode.routes.end());
    culprits.push_back(std::move(episode));
  }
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
    uint32_t where = 0;
    size_t count = 0;
    for (uint32_t i = 0; i < job.processes.size(); ++i) {
      for (const TracedFault& fault : job.processes[i].faults) {
        if (fault.name != known.name) continue;
        ++count;
        const double time = analysis.timeline.sinceStart(job.processes[i], fault.time);
        if (time >= firstTime) continue;
        first = &fault;
        firstTime = time;
        where = i;
      }
    }
    if (!first) continue;
    diagnose::Place place = job.processes[where].place();
    place.port = first->device;
    std::string text = "At " + timeText(std::max(0.0, firstTime)) + ", " + nameOf(job.processes[where]) +
                       " recorded: " + faultText(*first) + ".";
    if (count > 1) text += " This is the first of " + grouped(count) + ".";
    findings.push_back({known.kind, known.title, text, place});
  }
  return findings;
}

}  // namespace

void addFindings(Analysis& analysis) {
  const Evidence evidence(analysis.job, analysis.timeline, analysis.speeds);
  std::vector<Culprit> culprits;
  const auto judge = [&](diagnose::Model model) {
    analysis.comparedLinks += diagnose::countComparable(model);
    for (const diagnose::Finding& found : diagnose::findCulprits(model)) culprits.emplace_back(model, found);
  };
  if (std::optional<diagnose::Model> end = evidence.end()) judge(std::move(*end));
  judge(evidence.whole(analysis.lateness));
  addEpisodes(findEpisodes(evidence), culprits);
  std::ranges::stable_sort(culprits, {}, &Culprit::kind);

  analysis.isSlow.resize(analysis.job.links.size());
  analysis.isLate.resize(analysis.job.processes.size());
  std::map<Kind, size_t> counts;
  for (Culprit& culprit : culprits) {
    for (const uint32_t link : culprit.links) analysis.isSlow[link] = true;
    if ((culprit.kind == Kind::LateRank || culprit.kind == Kind::LateHost))
      analysis.isLate[culprit.rank] = true;
    if (++counts[culprit.kind] <= kMostFindingsOfAKind)
      analysis.findings.push_back(std::move(culprit.finding));
  }
  for (const auto& [kind, count] : counts) {
    if (count <= kMostFindingsOfAKind) continue;
    analysis.findings.push_back({"more", "More",
                                 "The worst " + grouped(kMostFindingsOfAKind) + " of " + grouped(count) +
                                     " of the kind " + diagnose::namesOf(kind).name + " are named."});
  }
  for (Finding& finding : describeFaults(analysis)) analysis.findings.push_back(std::move(finding));
}

}  // namespace nccl_ucx::cli::report
