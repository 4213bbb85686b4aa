#include "cli/top/table.h"

#include <unistd.h>

#include <set>

#include "cli/top/names.h"
#include "cli/top/units.h"

namespace nccl_ucx::cli::top {
namespace {

struct Row {
  const Process* process;
  const Link* link;
  bool isNamed;  // by a finding
};

using Cells = std::vector<std::string>;

std::string counted(size_t count, const char* one, const char* many) {
  return formatted("%zu %s", count, count == 1 ? one : many);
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

Cells cellsOf(const Row& row, const std::map<uint64_t, int>& ranks) {
  const auto& [process, link, isNamed] = row;
  const auto label = [&](const std::string& host, uint32_t pid, uint64_t id) {
    const std::string name = shortName(host);
    const auto rank = ranks.find(id);
    return rank == ranks.end() ? formatted("%s:%u", name.c_str(), pid)
                               : formatted("%s/rank%d", name.c_str(), rank->second);
  };
  const auto rate = [](double bytes) { return bytes > 0 ? rateText(bytes) : "-"; };
  const std::optional<double> ackTime = link->ackTime();
  return {label(process->origin.host, process->origin.pid, process->origin.process),
          link->port,
          label(link->peerHost, link->peerPid, link->peerProcess),
          rate(link->perSecond(&Totals::sentBytes)),
          rate(link->perSecond(&Totals::receivedBytes)),
          rate(link->sendSpeed().value_or(0)),
          ackTime ? timeText(*ackTime) : "-",
          shareText(link->networkShare()),
          shareText(link->peerShare()),
          statusOf(*process, *link)};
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
  std::vector<Row> rows;
  std::map<uint64_t, int> ranks;
  std::set<uint64_t> seen;
  std::set<std::string> hosts;
  std::set<std::string> jobs;
  for (const Process& process : view.processes) {
    seen.insert(process.origin.process);
    hosts.insert(process.origin.host);
    if (process.origin.rank >= 0) ranks[process.origin.process] = process.origin.rank;
    if (!process.origin.job.empty()) jobs.insert(process.origin.job);
    for (const Link& link : process.links) {
      rows.push_back({&process, &link, std::ranges::any_of(view.findings, [&](const Finding& finding) {
                        return concerns(finding, process, link);
                      })});
    }
  }
  const bool seesAllPeers = std::ranges::all_of(rows, [&](const Row& row) {
    return row.link->state != LinkState::Up || seen.contains(row.link->peerProcess);
  });
  if (rows.empty()) {
    std::vector<std::string> lines{std::string("No process has a connection through the plugin.") +
                                   (geteuid() == 0 ? "" : " Only root sees those of other users.")};
    if (!view.confinedHosts.empty()) addWrapped(confinementText(view), width, lines);
    return lines;
  }

  std::vector<std::string> lines{counted(view.processes.size(), "process", "processes") + " on " +
                                 counted(hosts.size(), "host", "hosts") + ", " +
                                 counted(rows.size(), "link", "links")};
  if (!jobs.empty())
    lines[0] += (jobs.size() == 1 ? ", job " : ", jobs ") + joined({jobs.begin(), jobs.end()}, " ");
  lines.emplace_back();
  for (const Finding& finding : view.findings) addWrapped(finding.text, width, lines);
  if (!view.confinedHosts.empty()) addWrapped(confinementText(view), width, lines);
  if (view.findings.empty()) {
    lines.emplace_back(
        seesAllPeers ? "No link or rank stands out."
                     : "Nothing stands out here. To look at the peers' hosts too, use a launcher or --rank.");
  }
  lines.emplace_back();

  std::ranges::stable_sort(rows, [](const Row& a, const Row& b) {
    return a.isNamed != b.isNamed ? a.isNamed : isWorse(*a.link, *b.link);
  });
  std::vector<Cells> table{
      {"PROCESS", "PORT", "PEER", "SENT", "RECEIVED", "SPEED", "ACK", "NET", "LATE", "WAITS FOR"}};
  const bool showsNode =
      std::ranges::any_of(rows, [](const Row& row) { return row.process->onNode.pid != 0; });
  if (showsNode) table[0].insert(table[0].begin() + 1, "NODE:PID");
  for (const Row& row : std::span(rows).first(std::min(rows.size(), mostRows))) {
    Cells& cells = table.emplace_back(cellsOf(row, ranks));
    const auto& [node, pid] = row.process->onNode;
    if (showsNode)
      cells.insert(cells.begin() + 1, pid == 0 ? "-" : formatted("%s:%u", shortName(node).c_str(), pid));
  }
  addAligned(table, showsNode ? 4 : 3, lines);
  if (rows.size() > mostRows) lines.push_back(formatted("and %zu more; see --rows", rows.size() - mostRows));
  return lines;
}

}  // namespace nccl_ucx::cli::top
