#include "cli/report/run.h"

#include "cli/host/console.h"
#include "cli/host/errors.h"
#include "cli/report/analysis.h"
#include "cli/report/page.h"
#include "cli/report/page_file.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kMostLinksInJson = 10'000;  // an all-to-all of 1,024 ranks has a million
constexpr double kSecond = 1e6;

Json toJson(const Job& job, LinkEnd end) {
  const Process& process = job.processes[end.process];
  Json json;
  json["host"] = process.host;
  json["pid"] = process.pid;
  json["rank"] = process.rank ? Json(*process.rank) : Json();
  if (end.device != 0) json["port"] = job.devices[end.device];
  return json;
}

Json routeJson(const Job& job, const Link& link) {
  Json json;
  json["from"] = toJson(job, link.from);
  json["to"] = toJson(job, link.to);
  return json;
}

Json findingJson(const Job& job, const Finding& finding) {
  Json json = finding.link ? routeJson(job, job.links[*finding.link]) : Json();
  json["kind"] = finding.kind;
  json["text"] = finding.text;
  if (finding.process) json["process"] = toJson(job, *finding.process);
  return json;
}

Json linkJson(const Analysis& analysis, uint32_t number) {
  const Link& link = analysis.job.links[number];
  const std::optional<double> speed = analysis.speeds[number].speed();
  Json json = routeJson(analysis.job, link);
  json["bytes"] = link.bytes;
  json["messages"] = link.messageCount;
  json["bytesPerSecond"] = speed ? Json(*speed * kSecond) : Json();
  json["slow"] = static_cast<bool>(analysis.isSlow[number]);
  return json;
}

Json rankJson(const Analysis& analysis, uint32_t number) {
  const Process& process = analysis.job.processes[number];
  const std::optional<Lateness>& lateness = analysis.ranks.lateness[number];
  Json json = toJson(analysis.job, {number});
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
  members["seconds"] = analysis.timeline.length / kSecond;
  for (const char* list : {"findings", "links", "ranks"}) members[list] = Json::array();
  for (const Finding& finding : analysis.findings) members["findings"].push_back(findingJson(job, finding));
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
  const Analysis analysis = analyse(options.traces);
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
