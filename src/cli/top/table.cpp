#include "cli/top/table.h"

#include <unistd.h>

#include <set>

#include "cli/diagnose/names.h"
#include "cli/host/units.h"
#include "cli/top/names.h"

namespace nccl_ucx::cli::top {
namespace {

struct Row {
  const Process* process;
  const Link* link;
  bool isNamed;  // by a finding
};

using Cells = std::vector<std::string>;

// In whole percents.
std::string cellOf(double share) {
  return formatted("%.0f%%", 100 * share);
}

std::string shortName(const std::string& host) {
  return host.substr(0, host.find('.'));
}

bool isAt(const Place& place, const Process& process, const Link& link, bool atPeer) {
  if (place.port.empty()) return atPeer && place.process == link.peerProcess;
  return atPeer ? place.host == link.peerHost && place.port == link.peerPort
                : place.host == process.origin.host && place.port == link.port;
}

bool concerns(const Finding& finding, const Process& process, const Link& link) {
  if (link.state <= LinkState::Closed && !mainWaitOf(link)) return false;
  for (const bool fromPeer : {false, true}) {
    if (isAt(finding.from, process, link, fromPeer) &&
        (!finding.to || isAt(*finding.to, process, link, !fromPeer)))
      return true;
  }
  return false;
}

std::string statusOf(const Process& process, const Link& link) {
  if (process.stopped) return "nothing: it is stopped";
  if (link.state == LinkState::Lost) return "nothing: the peer is lost";
  if (link.state == LinkState::Closed) return "nothing: the peer has closed";
  const char* wait = mainWaitOf(link);
  std::string status = wait ? wait : "-";
  if (link.state == LinkState::FailedOver) status += ", failed over from " + link.homePort;
  if (link.state == LinkState::PeerStopped) status += ", which is stopped";
  if (link.state == LinkState::Stalled) status += ", which is stalled";
  if (link.state == LinkState::NoCarrier) status += ", which has no carrier";
  if (link.oldestSeconds() >= 2) {
    status += formatted("; a %s of %u bytes is %.0f s old",
                        telemetry::isSend(link.oldest.awaited) ? "send" : "receive", link.oldest.size,
                        link.oldestSeconds());
  }
  return status;
}

// "node7/rank3", or "node7:4242" where the rank is unknown or would not tell two processes apart.
class Labels {
 public:
  explicit Labels(std::span<const Process> processes) {
    std::map<std::tuple<std::string, std::string, int>, size_t> counts;
    const auto keyOf = [](const Process& one) {
      return std::tuple(one.origin.job, one.origin.host, one.origin.rank);
    };
    for (const Process& process : processes) ++counts[keyOf(process)];
    for (const Process& process : processes) {
      if (process.origin.rank >= 0 && counts[keyOf(process)] == 1)
        ranks_[process.origin.process] = process.origin.rank;
    }
  }

  std::string of(const std::string& host, uint32_t pid, uint64_t process) const {
    const auto rank = ranks_.find(process);
    return shortName(host) +
           (rank == ranks_.end() ? formatted(":%u", pid) : formatted("/rank%d", rank->second));
  }

 private:
  std::map<uint64_t, int> ranks_;
};

constexpr std::array kHeadings{"JOB",      "PROCESS", "NODE:PID", "PORT", "PEER", "SENT", "WIRE",
                               "RECEIVED", "SPEED",   "RETX",     "ACK",  "NET",  "LATE", "WAITS FOR"};
constexpr size_t kNameColumns = 5;
// These are left out if they are empty in every row.
constexpr std::array kOptionalColumns{9, 6, 2, 0};

Cells cellsOf(const Row& row, const Labels& labels, bool showsJob) {
  const auto& [process, link, isNamed] = row;
  const telemetry::Origin& origin = process->origin;
  const auto& [node, pid] = process->onNode;
  Cells cells{showsJob ? origin.job : "", labels.of(origin.host, origin.pid, origin.process),
              pid == 0 ? "" : formatted("%s:%u", shortName(node).c_str(), pid)};
  if (!link) {
    const uint64_t waited = process->activity.connectingTime;
    cells.resize(kHeadings.size() - 1);
    cells.push_back(waited > 0 ? formatted("a connection, for %.0f s", secondsOf(waited))
                               : "nothing: it has no connection");
    return cells;
  }
  const auto rate = [](double bytes) { return bytes > 0 ? rateText(bytes) : ""; };
  const std::optional<double> ackTime = link->ackTime();
  cells.insert(
      cells.end(),
      {link->port, labels.of(link->peerHost, link->peerPid, link->peerProcess),
       rate(link->perSecond(&Totals::sentBytes)),
       link->gained.sentWireBytes == link->gained.sentBytes ? ""
                                                            : rate(link->perSecond(&Totals::sentWireBytes)),
       rate(link->perSecond(&Totals::receivedBytes)), rate(link->wireSpeed().value_or(0)),
       link->gained.tcp.retransmitted == 0 ? "" : shareText(link->retransmittedShare().value_or(1)),
       ackTime ? secondsText(*ackTime) : "", cellOf(link->networkShare()), cellOf(link->peerShare()),
       statusOf(*process, *link)});
  return cells;
}

// A row without a link stands for a process that waits to connect, or has no link.
std::vector<Row> rowsOf(const View& view) {
  std::vector<Row> rows;
  for (const Process& process : view.processes) {
    const auto isNamed = [&](const Link* link) {
      return std::ranges::any_of(view.findings, [&](const Finding& finding) {
        return link ? concerns(finding, process, *link) : finding.from.process == process.origin.process;
      });
    };
    if (process.activity.connectingTime > 0 || process.links.empty())
      rows.push_back({&process, nullptr, isNamed(nullptr)});
    for (const Link& link : process.links) rows.push_back({&process, &link, isNamed(&link)});
  }
  std::ranges::stable_sort(rows, [](const Row& a, const Row& b) {
    const auto placeOf = [](const Row& row) {
      return std::pair(!row.isNamed, row.link ? 1 : row.process->activity.connectingTime > 0 ? 0 : 2);
    };
    return placeOf(a) != placeOf(b) ? placeOf(a) < placeOf(b) : a.link && isWorse(*a.link, *b.link);
  });
  return rows;
}

// Returns how many columns of names are left.
size_t dropEmptyColumns(std::vector<Cells>& table) {
  size_t names = kNameColumns;
  for (const int column : kOptionalColumns) {
    if (std::any_of(table.begin() + 1, table.end(),
                    [&](const Cells& cells) { return !cells[column].empty(); }))
      continue;
    for (Cells& cells : table) cells.erase(cells.begin() + column);
    names -= static_cast<size_t>(column) < kNameColumns;
  }
  for (Cells& cells : table) std::ranges::replace(cells, std::string(), std::string("-"));
  return names;
}

// The first `names` columns to the left, and figures to the right.
void addAligned(const std::vector<Cells>& table, size_t names, std::vector<std::string>& lines) {
  std::vector<int> widths(table[0].size());
  for (const Cells& cells : table) {
    for (size_t i = 0; i + 1 < cells.size(); ++i)
      widths[i] = std::max(widths[i], static_cast<int>(cells[i].size()));
  }
  for (const Cells& cells : table) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i)
      line += formatted("%s%*s", i == 0 ? "" : "  ", i < names ? -widths[i] : widths[i], cells[i].c_str());
  }
}

void addWrapped(const std::string& text, size_t width, std::vector<std::string>& lines) {
  lines.emplace_back("*");
  for (const std::string_view word : split(text, ' ')) {
    if (lines.back().size() > 1 && lines.back().size() + 1 + word.size() > width) lines.emplace_back(" ");
    lines.back().append(" ").append(word);
  }
}

std::vector<std::string> tellOfNothing(const View& view, size_t width) {
  const std::string others = diagnose::someOf({view.otherJobs.begin(), view.otherJobs.end()}, 16);
  std::vector<std::string> lines{
      others.empty() ? "No process has a connection through the plugin."
                     : "No process of that job has a connection. Other jobs: " + others + "."};
  if (geteuid() != 0) lines[0] += " Only root sees those of other users.";
  if (!view.confinedHosts.empty()) addWrapped(confinementText(view), width, lines);
  return lines;
}

}  // namespace

std::string confinementText(const View& view) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> hosts(view.confinedHosts.begin(), view.confinedHosts.end());
  if (hosts.size() > kMostNamed) {
    hosts.resize(kMostNamed);
    hosts.back() = formatted("%zu more", view.confinedHosts.size() - kMostNamed + 1);
  }
  return "on " + joined(hosts, ", ") +
         ", top is in a container and cannot see other PID namespaces. Run it in the job's container, or on "
         "the node";
}

std::vector<std::string> tabulate(const View& view, size_t mostRows, size_t width) {
  std::set<uint64_t> seen;
  std::set<std::string> hosts;
  std::set<std::string> jobs;
  size_t links = 0;
  bool connects = false;
  for (const Process& process : view.processes) {
    seen.insert(process.origin.process);
    hosts.insert(process.origin.host);
    jobs.insert(process.origin.job);
    links += process.links.size();
    connects |= process.activity.connectingTime > 0;
  }
  if (links == 0 && !connects && view.findings.empty()) return tellOfNothing(view, width);

  const bool showsJob = jobs.size() > 1;
  jobs.erase("");
  std::vector<std::string> lines{counted(view.processes.size(), "process") + " on " +
                                 counted(hosts.size(), "host") + ", " + counted(links, "link")};
  if (!jobs.empty())
    lines[0] += (jobs.size() == 1 ? ", job " : ", jobs ") + joined({jobs.begin(), jobs.end()}, " ");
  lines.emplace_back();
  const std::vector<Row> rows = rowsOf(view);
  for (const Finding& finding : view.findings) addWrapped(finding.text, width, lines);
  if (!view.confinedHosts.empty()) addWrapped(confinementText(view), width, lines);
  if (view.findings.empty()) {
    const bool seesAllPeers = std::ranges::all_of(rows, [&](const Row& row) {
      return !row.link || row.link->state != LinkState::Up || seen.contains(row.link->peerProcess);
    });
    lines.emplace_back(
        seesAllPeers ? "No link or rank stands out."
                     : "Nothing stands out here. To look at the peers' hosts too, use a launcher or --rank.");
  }
  lines.emplace_back();

  const Labels labels(view.processes);
  std::vector<Cells> table{{kHeadings.begin(), kHeadings.end()}};
  for (const Row& row : std::span(rows).first(std::min(rows.size(), mostRows)))
    table.push_back(cellsOf(row, labels, showsJob));
  addAligned(table, dropEmptyColumns(table), lines);
  if (rows.size() > mostRows) lines.push_back(formatted("and %zu more; see --rows", rows.size() - mostRows));
  return lines;
}

}  // namespace nccl_ucx::cli::top
