#include "cli/report/page.h"

#include <set>

#include "base/text.h"
#include "cli/host/format.h"
#include "cli/report/charts.h"
#include "cli/report/heat_map.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kMostRows = 12;
constexpr size_t kMostMarksListed = 20;
constexpr size_t kMostWarningsListed = 10;

constexpr const char* kHead = R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>nccl-ucx report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1040px;
       margin: 0 auto; padding: 20px 24px 40px; overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 0 }
h2 { font-size: 18px; margin: 26px 0 2px }
p { margin: 0 0 8px }
.note, footer { color: #566172; font-size: 13px }
footer { margin-top: 32px }
.card { border-left: 5px solid #d55e00; background: #fdf1e7; padding: 9px 14px; margin: 8px 0 }
.card b { display: block }
.card.well { border-color: #0072b2; background: #eaf3fa }
.card.warning { border-color: #8a94a3; background: #f2f4f7; font-size: 14px }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(340px, 1fr)); column-gap: 40px }
.pair section { display: grid; grid-row: span 3; grid-template-rows: subgrid }
table { border-collapse: collapse; width: 100%; font-size: 14px }
th { text-align: left; color: #566172; font-weight: 600; white-space: nowrap }
th, td { padding: 4px 14px 4px 6px; border-bottom: 1px solid #e1e5eb }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.named { background: #fdf1e7 }
.bar { width: 14% }
.bar div { height: 10px; min-width: 1px; background: #0072b2 }
.named .bar div { background: #d55e00 }
.key { margin-left: 14px; white-space: nowrap }
.fault { color: #c44e00 } .recovery { color: #00795a } .gap { color: #7b8594 } .incomplete { color: #1c2430 }
.messages { color: #e69f00; fill: currentColor } .bytes { color: #0072b2; fill: currentColor }
svg { display: block; width: 100%; height: auto }
text { font-size: 12px; fill: #566172 }
.middle { text-anchor: middle } .end { text-anchor: end } .axis { font-weight: 600 }
.value { font-size: 13px; fill: #10151c; pointer-events: none } .light { fill: #fff }
.blank { fill: #f2f4f7 } .grid { stroke: #e1e5eb } .base { stroke: #8a94a3 }
rect { shape-rendering: crispEdges } .culprit { fill: #e8590c }
.curve { fill: #0072b2; fill-opacity: .25; stroke: #0072b2; stroke-width: 1.2 }
.band { fill: currentColor; opacity: .2 }
.pointer { stroke: currentColor; stroke-dasharray: 4 3 } .symbol { fill: currentColor; font-size: 15px }
</style>)";

Html section(const char* title, const Html& note, const Html& content) {
  return element("section", {}, element("h2", {}, title).add("p", {{"class", "note"}}, note).add(content));
}

Html card(const char* style, const std::string& title, const std::string& text) {
  return element("div", {{"class", style}}, element("b", {}, title).add(text));
}

Html findingCards(const Analysis& analysis, const std::vector<std::string>& warnings) {
  Html cards;
  for (const Finding& finding : analysis.findings) cards.add(card("card", finding.title, finding.text));
  if (analysis.findings.empty())
    cards.add(card(analysis.comparedLinks > 0 ? "card well" : "card warning", analysis.nothingFound(),
                   analysis.scope));
  for (size_t i = 0; i < std::min(warnings.size(), kMostWarningsListed); ++i)
    cards.add("div", {{"class", "card warning"}}, "Warning: " + warnings[i]);
  return cards;
}

// The first `names` columns hold names, and the others numbers.
Html row(const char* tag, size_t names, const std::vector<std::string>& cells) {
  Html html;
  for (size_t i = 0; i < cells.size(); ++i)
    html.add(tag, {{"class", i < names ? "name" : "number"}}, cells[i]);
  return html;
}

Html rowWithBar(size_t names, const std::vector<std::string>& cells, double share, bool named) {
  const Html bar = element("div", {{"style", formatted("width:%.1f%%", 100 * share)}});
  return element("tr", {{"class", named ? "named" : "plain"}},
                 row("td", names, cells).add("td", {{"class", "bar"}}, bar));
}

Html heatMaps(const Analysis& analysis) {
  std::string traffic = "The bytes sent from rank to rank.";
  std::string speed =
      "Bytes on the wire, over the time in which both ends were ready and data was under way.";
  if (const size_t inCell = processesInCell(analysis.job); inCell > 1) {
    traffic += " A row or column stands for " + grouped(inCell) + " ranks.";
    speed += " A cell shows its slowest link.";
  }
  if (std::ranges::count(analysis.isSlow, true) > 0) speed += " Slow links are framed.";
  return element("div", {{"class", "pair"}},
                 section("Traffic", traffic + " Grey: none.", trafficMap(analysis))
                     .add(section("Speed", speed + " Grey: not timed.", speedMap(analysis))));
}

Html markTable(const std::vector<Mark>& marks) {
  if (marks.empty()) return {};
  // Faults must not be crowded out by a job that pauses in every step.
  std::vector<const Mark*> listed;
  for (const bool gaps : {false, true}) {
    const size_t most = gaps ? std::min(listed.size() + 3, kMostMarksListed) : kMostMarksListed;
    for (const Mark& mark : marks) {
      if ((mark.kind == Mark::Kind::Gap) == gaps && listed.size() < most) listed.push_back(&mark);
    }
  }
  std::ranges::sort(listed);
  Html rows;
  for (const Mark* mark : listed) {
    const Html kind = element("span", {{"class", markStyle(mark->kind)}}, markName(mark->kind));
    rows.add("tr", {},
             row("td", 0, {timeText(mark->time.begin)})
                 .add("th", {}, kind)
                 .add("td", {{"style", "width:80%"}}, mark->text));
  }
  Html table = element("table", {}, rows);
  if (listed.size() < marks.size())
    table.add("p", {{"class", "note"}}, "And " + grouped(marks.size() - listed.size()) + " more.");
  return table;
}

Html throughputSection(const Timeline& timeline) {
  Html note = "All links together, counted as messages arrive.";
  std::set<Mark::Kind> kinds;
  for (const Mark& mark : timeline.marks) kinds.insert(mark.kind);
  for (const Mark::Kind kind : kinds)
    note.add("span", {{"class", std::string("key ") + markStyle(kind)}}, markName(kind));
  Html content = timeline.throughput.empty() ? Html() : throughputChart(timeline);
  return section("Throughput over time", note, content.add(markTable(timeline.marks)));
}

Html linkSection(const Analysis& analysis) {
  const Job& job = analysis.job;
  const std::vector<uint32_t> links = analysis.slowestLinks(kMostRows);
  std::vector<double> speeds;
  for (const LinkSpeed& link : analysis.speeds) {
    if (link.speed()) speeds.push_back(*link.speed());
  }
  double fastest = diagnose::typicalOf(std::move(speeds));  // so that slow links' bars look short
  for (const uint32_t link : links) fastest = std::max(fastest, analysis.speeds[link].speed().value_or(0));
  Html rows = element(
      "tr", {}, row("th", 2, {"From", "To", "Messages", "Traffic", "On the wire", "Under way", "Speed", ""}));
  for (const uint32_t number : links) {
    const Link& link = job.links[number];
    const std::optional<double> speed = analysis.speeds[number].speed();
    rows.add(rowWithBar(
        2,
        {nameOf(job, link.from), nameOf(job, link.to), grouped(link.messageCount),
         bytesText(static_cast<double>(link.bytes)), bytesText(static_cast<double>(link.wireBytes)),
         speed ? timeText(analysis.speeds[number].total.time) : "", speed ? speedText(*speed) : "not timed"},
        speed ? *speed / fastest : 0, analysis.isSlow[number]));
  }
  return section("Slowest links",
                 grouped(links.size()) + " of " + counted(job.links.size(), "link") +
                     ". Timing one takes the traces of both ends, and messages of " +
                     sizeText(kSmallestTimedMessage) + " or more. Links that share a port share its speed.",
                 element("table", {}, rows));
}

Html rankSection(const Analysis& analysis) {
  const Job& job = analysis.job;
  const std::vector<std::optional<Lateness>>& lateness = analysis.lateness;
  std::vector<uint32_t> order;
  for (uint32_t i = 0; i < job.processes.size(); ++i) {
    if (lateness[i]) order.push_back(i);
  }
  if (order.empty()) return {};
  std::ranges::sort(order, std::greater(),
                    [&](uint32_t i) { return std::pair(analysis.isLate[i], lateness[i]->time); });
  order.resize(std::min(order.size(), kMostRows));
  Html rows = element(
      "tr", {},
      row("th", 1, {"Rank", "Sent", "Received", "Longest wait", "Waited for", "Share of its time", ""}));
  for (const uint32_t i : order) {
    const Process& process = job.processes[i];
    rows.add(
        rowWithBar(1,
                   {nameOf(process), bytesText(static_cast<double>(process.sentBytes)),
                    bytesText(static_cast<double>(process.receivedBytes)), timeText(lateness[i]->longest),
                    timeText(lateness[i]->time), shareText(lateness[i]->share())},
                   lateness[i]->share(), analysis.isLate[i]));
  }
  return section("Ranks that others wait for",
                 grouped(order.size()) + " of " + counted(job.processes.size(), "rank") +
                     ", by how long peers waited for each while it had posted nothing itself.",
                 element("table", {}, rows));
}

Html sizeSection(const Job& job) {
  Html note = "Sizes as NCCL hands them to the network.";
  note.add("span", {{"class", "key messages"}}, "■").add(" Left: share of the messages");
  note.add("span", {{"class", "key bytes"}}, "■").add(" Right: share of the bytes");
  return section("Message sizes", note, sizeChart(job));
}

}  // namespace

std::string pageOf(const Analysis& analysis, const std::vector<std::string>& warnings) {
  const bool hasTraffic = !analysis.job.links.empty();
  Html body = element("h1", {}, "Network report").add("p", {{"class", "note"}}, analysis.summary);
  body.add(findingCards(analysis, warnings));
  if (hasTraffic) body.add(heatMaps(analysis));
  if (hasTraffic || !analysis.timeline.marks.empty()) body.add(throughputSection(analysis.timeline));
  if (hasTraffic) body.add(linkSection(analysis)).add(rankSection(analysis)).add(sizeSection(analysis.job));
  body.add("footer", {}, analysis.scope + " Made by nccl-ucx " NCCL_UCX_VERSION ".");
  const Html document = element("head", {}, Html::literal(kHead)).add("body", {}, body);
  return "<!DOCTYPE html>\n" + element("html", {{"lang", "en"}}, document).markup() + "\n";
}

}  // namespace nccl_ucx::cli::report
