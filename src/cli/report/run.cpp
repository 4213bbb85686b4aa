#include "cli/report/run.h"

#include <limits>

#include "cli/host/console.h"
#include "cli/host/errors.h"
#include "cli/report/clocks.h"
#include "cli/report/findings.h"
#include "cli/report/matching.h"
#include "cli/report/page.h"
#include "cli/report/page_file.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kMostLinksInJson = 10'000;  // an all-to-all of 1,024 ranks has a million
constexpr double kSecond = 1e6;

// The page shows links' speeds, so a reader should learn why a far slower one is not named.
std::string spreadOf(const Analysis& analysis) {
  Interval speeds{std::numeric_limits<double>::infinity(), 0};
  for (const LinkSpeed& link : analysis.speeds) {
    if (const std::optional<double> speed = link.speed())
      speeds = {std::min(speeds.begin, *speed), std::max(speeds.end, *speed)};
  }
  if (!analysis.findings.empty() || speeds.end < 2 * speeds.begin) return {};
  return " Links ran at " + speedText(speeds.begin) + " to " + speedText(speeds.end) +
         ". One is not named if it shares a port, has smaller messages, is seldom busy or is like most.";
}

void summarise(Analysis& analysis) {
  const Job& job = analysis.job;
  uint64_t bytes = 0;
  uint64_t wireBytes = 0;
  for (const Link& link : job.links) {
    bytes += link.bytes;
    wireBytes += link.wireBytes;
  }
  const std::string onWire =
      wireBytes == bytes ? "" : " (" + bytesText(static_cast<double>(wireBytes)) + " on the wire)";
  analysis.summary = (job.id().empty() ? "" : "Job " + shortened(job.id()) + ", ") +
                     counted(job.processes.size(), "process") + ", " + counted(job.links.size(), "link") +
                     ": " + bytesText(static_cast<double>(bytes)) + onWire + " in " +
                     counted(job.deliveries.size(), "message") + " over " +
                     timeText(analysis.timeline.length);
  const auto judged = std::ranges::count_if(analysis.lateness, &std::optional<Lateness>::has_value);
  analysis.scope = "Compared the speed of " + grouped(analysis.comparedLinks) + " of " +
                   counted(job.links.size(), "link") + ", and the lateness of " + grouped(judged) + " of " +
                   counted(job.processes.size(), "process") + "." + spreadOf(analysis);
}

// Warns of traces that are missing or incomplete, and throws if one cannot be read.
Analysis analyse(const Options& options) {
  Analysis analysis;
  Job& job = analysis.job = matchEnds(readRecording(options.traces, options.job));
  analysis.timeline = timelineOf(job, alignClocks(job));
  analysis.speeds = measureLinks(job);
  analysis.lateness = measureLateness(job);
  addFindings(analysis);
  summarise(analysis);
  return analysis;
}

Json toJson(const diagnose::Place& place) {
  Json json;
  json["host"] = orNull(place.host);
  json["pid"] = place.host.empty() && place.pid == 0 ? Json() : Json(place.pid);
  json["rank"] = place.rank >= 0 ? Json(place.rank) : Json();
  if (!place.port.empty()) json["port"] = place.port;
  return json;
}

Json toJson(const Job& job, LinkEnd end) {
  diagnose::Place place = job.processes[end.process].place();
  place.port = job.devices[end.device];
  return toJson(place);
}

Json findingJson(const Finding& finding) {
  Json json;
  json["kind"] = finding.kind;
  json["text"] = finding.text;
  if (finding.process) json["process"] = toJson(*finding.process);
  if (finding.from) json["from"] = toJson(*finding.from);
  if (finding.to) json["to"] = toJson(*finding.to);
  return json;
}

Json linkJson(const Analysis& analysis, uint32_t number) {
  const Link& link = analysis.job.links[number];
  const LinkSpeed& timed = analysis.speeds[number];
  const std::optional<double> speed = timed.speed();
  Json json;
  json["from"] = toJson(analysis.job, link.from);
  json["to"] = toJson(analysis.job, link.to);
  json["bytes"] = link.bytes;
  json["messages"] = link.messageCount;
  json["wireBytes"] = link.wireBytes;
  json["bytesPerSecond"] =
      speed ? Json(*speed * kSecond * (timed.total.messageBytes / timed.total.bytes)) : Json();
  json["wireBytesPerSecond"] = speed ? Json(*speed * kSecond) : Json();
  json["slow"] = static_cast<bool>(analysis.isSlow[number]);
  return json;
}

Json rankJson(const Analysis& analysis, uint32_t number) {
  const Process& process = analysis.job.processes[number];
  const std::optional<Lateness>& lateness = analysis.lateness[number];
  Json json = toJson(process.place());
  json["file"] = orNull(process.file);
  json["sentBytes"] = process.sentBytes;
  json["receivedBytes"] = process.receivedBytes;
  json["waitedForSeconds"] = lateness ? Json(lateness->time / kSecond) : Json();
  json["late"] = static_cast<bool>(analysis.isLate[number]);
  return json;
}

Json membersOf(const Analysis& analysis) {
  const Job& job = analysis.job;
  Json members;
  members["job"] = orNull(job.id());
  members["seconds"] = analysis.timeline.length / kSecond;
  for (const char* list : {"findings", "links", "ranks"}) members[list] = Json::array();
  for (const Finding& finding : analysis.findings) members["findings"].push_back(findingJson(finding));
  for (const uint32_t link : analysis.slowestLinks(kMostLinksInJson))
    members["links"].push_back(linkJson(analysis, link));
  members["linksLeftOut"] = job.links.size() - members["links"].size();
  for (uint32_t i = 0; i < job.processes.size(); ++i) members["ranks"].push_back(rankJson(analysis, i));
  return members;
}

void printFindings(const Analysis& analysis) {
  console::print(analysis.summary);
  console::print(analysis.scope);
  console::print("");
  for (const Finding& finding : analysis.findings) console::print(finding.title + ": " + finding.text);
  if (analysis.findings.empty()) console::print(std::string(analysis.nothingFound()) + ".");
}

}  // namespace

void run(const Options& options, Json& members) {
  if (options.page) checkPagePath(*options.page, options.traces);
  if (options.page && isStandardOutput(*options.page)) {
    if (options.json)
      throw UsageError("--json and -o " + *options.page + " would both write to standard output");
    console::silence();
  }
  const Analysis analysis = analyse(options);
  printFindings(analysis);
  if (options.json) members = membersOf(analysis);
  if (options.page) {
    writePage(*options.page, pageOf(analysis, console::warnings()));
    console::print("");
    console::print("Wrote " + *options.page);
  }
  if (options.strict && !analysis.findings.empty())
    console::fail("--strict allows no finding, and the report has " + grouped(analysis.findings.size()));
}

}  // namespace nccl_ucx::cli::report
