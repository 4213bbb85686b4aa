#include "cli/top/prometheus.h"

#include <fmt/format.h>

#include <ctime>

#include "cli/host/console.h"
#include "cli/host/json.h"
#include "cli/host/units.h"
#include "cli/top/names.h"

namespace nccl_ucx::cli::top {
namespace {

// These bound the page, whatever the size of the jobs.
constexpr size_t kMostExportedProcesses = 128;
constexpr size_t kMostExportedPorts = 128;
constexpr size_t kMostExportedLinks = 8;
constexpr size_t kMostExportedFindings = 32;
constexpr size_t kLongestLabel = 128;

// Prometheus refuses the whole page for one value that is not UTF-8.
std::string labelValue(const std::string& text) {
  std::string escaped;
  for (const char byte : text.substr(0, kLongestLabel)) {
    if (byte == '\\' || byte == '"' || byte == '\n') escaped += '\\';
    escaped += byte == '\n' ? 'n' : byte;
  }
  return '"' + console::printable(escaped) + '"';
}

// To Prometheus, an empty label is an absent one.
std::string rankLabel(int rank) {
  return labelValue(rank < 0 ? "" : std::to_string(rank));
}

// Prometheus keeps `job` for itself. A pid may come again, or be that of another container's process too, so
// `process` keeps their counts apart.
std::string labelsOf(const telemetry::Origin& origin) {
  return fmt::format(R"(host={},job_id={},rank={},pid="{}",process="{:016x}")", labelValue(origin.host),
                     labelValue(origin.job), rankLabel(origin.rank), origin.pid, origin.process);
}

std::string labelsOf(const telemetry::Origin& origin, const std::string& port) {
  return labelsOf(origin) + ",port=" + labelValue(port);
}

// Any process that uses a port may be the one to find it at fault. Naming that process would restart an
// alert.
std::string labelsOf(const Place& place, const char* prefix) {
  const bool isProcess = place.port.empty();
  return fmt::format("{0}host={1},{0}rank={2},{0}pid={3},{0}port={4}", prefix, labelValue(place.host),
                     rankLabel(isProcess ? place.rank : -1),
                     labelValue(isProcess && place.pid != 0 ? std::to_string(place.pid) : ""),
                     labelValue(place.port));
}

class Page {
 public:
  void family(const char* name, const char* type, const char* help) {
    text += fmt::format("# HELP nccl_ucx_{0} {1}\n# TYPE nccl_ucx_{0} {2}\n", name, help, type);
  }

  template <class Number>
  void sample(const char* name, const std::string& labels, Number value) {
    text += fmt::format("nccl_ucx_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
  }

  std::string text;
};

// The first few of the items that it is offered. Prometheus refuses a page that has a series twice, so of
// those with the same labels it keeps only the first.
template <class Item>
class Series {
 public:
  explicit Series(size_t most) : most_(most) {}

  // `labels` is a function, since most of a large job's links need none.
  template <class Labels>
  void offer(Item item, Labels labels) {
    if (kept_.size() == most_ || !kept_.emplace(labels(), std::move(item)).second) ++omitted_;
  }
  const std::map<std::string, Item>& byLabels() const { return kept_; }
  size_t omitted() const { return omitted_; }

 private:
  size_t most_;
  size_t omitted_ = 0;
  std::map<std::string, Item> kept_;
};

struct ExportedPort {
  Totals totals;
  std::vector<const Link*> links;
};

// In an order that does not depend on traffic, so that a series has no gaps.
std::map<uint64_t, const Process*> byId(std::span<const Process> processes) {
  std::map<uint64_t, const Process*> ordered;
  for (const Process& process : processes) ordered[process.origin.process] = &process;
  return ordered;
}

Series<const Process*> chooseProcesses(std::span<const Process> processes) {
  Series<const Process*> chosen(kMostExportedProcesses);
  for (const auto& entry : byId(processes))
    chosen.offer(entry.second, [&] { return labelsOf(entry.second->origin); });
  return chosen;
}

Series<ExportedPort> choosePorts(std::span<const Process> processes) {
  Series<ExportedPort> ports(kMostExportedPorts);
  for (const auto& entry : byId(processes)) {
    const Process& process = *entry.second;
    for (const auto& named : process.ports) {
      ExportedPort port{named.second, {}};
      for (const Link& link : process.links) {
        if (link.port == named.first) port.links.push_back(&link);
      }
      ports.offer(std::move(port), [&] { return labelsOf(process.origin, named.first); });
    }
  }
  return ports;
}

Series<const Link*> chooseLinks(std::span<const Process> processes) {
  using Owned = std::pair<const Link*, const Process*>;
  std::vector<Owned> all;
  for (const Process& process : processes) {
    for (const Link& link : process.links) all.emplace_back(&link, &process);
  }
  std::ranges::stable_sort(all, [](const Owned& a, const Owned& b) { return isWorse(*a.first, *b.first); });
  Series<const Link*> links(kMostExportedLinks);
  for (const Owned& owned : all) {
    const Link& link = *owned.first;
    links.offer(&link, [&] {
      return fmt::format(R"({},peer_host={},peer_pid="{}",peer_port={})",
                         labelsOf(owned.second->origin, link.port), labelValue(link.peerHost), link.peerPid,
                         labelValue(link.peerPort));
    });
  }
  return links;
}

// A finding's text holds figures, so as a label it would make a new series each time.
Series<const Finding*> chooseFindings(std::span<const Finding> findings) {
  Series<const Finding*> chosen(kMostExportedFindings);
  for (const Finding& finding : findings) {
    chosen.offer(&finding, [&] {
      return fmt::format(R"(kind="{}",job_id={},{},{})", finding.kindName(), labelValue(finding.job),
                         labelsOf(finding.from, ""), labelsOf(finding.to.value_or(Place{}), "peer_"));
    });
  }
  return chosen;
}

void addProcesses(Page& page, const Series<const Process*>& processes) {
  const auto family = [&](const char* name, const char* type, uint64_t Activity::*time, const char* help) {
    page.family(name, type, help);
    for (const auto& [labels, process] : processes.byLabels())
      page.sample(name, labels, secondsOf(process->activity.*time));
  };
  family("paused_seconds_total", "counter", &Activity::allPausedTime,
         "Time in which the plugin's thread was due, and did not run.");
  family("connect_wait_seconds", "gauge", &Activity::connectingTime,
         "Age of the oldest connection that is not yet made; 0 if there is none.");
}

void addPortCounters(Page& page, const Series<ExportedPort>& ports) {
  const auto samples = [&](const char* name, uint64_t Totals::*count, bool isTime) {
    for (const auto& [labels, port] : ports.byLabels()) {
      const uint64_t value = port.totals.*count;
      isTime ? page.sample(name, labels, secondsOf(value)) : page.sample(name, labels, value);
    }
  };
  const auto counter = [&](const char* name, uint64_t Totals::*count, const char* help) {
    page.family(name, "counter", help);
    samples(name, count, std::string_view(name).ends_with("_seconds_total"));
  };
  counter("sent_bytes_total", &Totals::sentBytes, "Payload sent.");
  counter("sent_messages_total", &Totals::sentMessages, "Messages sent.");
  counter("received_bytes_total", &Totals::receivedBytes, "Payload received.");
  counter("received_messages_total", &Totals::receivedMessages, "Messages received.");
  counter("sent_wire_bytes_total", &Totals::sentWireBytes, "Payload sent, after compression.");
  counter("received_wire_bytes_total", &Totals::receivedWireBytes, "Payload received, before decompression.");
  const auto packets = [&](const char* name, uint64_t telemetry::TcpCounts::*count, const char* help) {
    page.family(name, "counter", help);
    for (const auto& [labels, port] : ports.byLabels()) page.sample(name, labels, port.totals.tcp.*count);
  };
  packets("sent_packets_total", &telemetry::TcpCounts::packets, "TCP packets sent with data.");
  packets("retransmitted_packets_total", &telemetry::TcpCounts::retransmitted,
          "TCP packets sent again after a loss.");
  counter("sending_seconds_total", &Totals::sendingTime,
          "Time with data on its way to a peer, summed over links.");
  counter("receiving_seconds_total", &Totals::receivingTime,
          "Time with data on its way from a peer, summed over links.");
  counter("pending_seconds_total", &Totals::pendingTime, "Time with a request pending, summed over links.");
  counter("peer_wait_seconds_total", &Totals::peerWaitTime,
          "Pending time in which the peer had not posted its side, summed over links.");
  counter("failovers_total", &Totals::failovers,
          "Times that a link's traffic left this port after a failure.");
  counter("errors_total", &Totals::errors, "Failures reported to NCCL.");
  page.family("ack_seconds", "summary", "Time from sending data to its acknowledgement, sampled.");
  samples("ack_seconds_sum", &Totals::ackTime, true);
  samples("ack_seconds_count", &Totals::ackSamples, false);
}

void addPortGauges(Page& page, const Series<ExportedPort>& ports) {
  page.family("links", "gauge", "Links on this port, by state.");
  for (const auto& [labels, port] : ports.byLabels()) {
    for (int number = 0; number <= static_cast<int>(LinkState::Lost); ++number) {
      const auto state = static_cast<LinkState>(number);
      page.sample("links", fmt::format(R"({},state="{}")", labels, nameOf(state)),
                  std::ranges::count(port.links, state, &Link::state));
    }
  }
  constexpr std::array kPathStates{std::pair("open", &Link::openPaths),
                                   std::pair("connecting", &Link::connectingPaths),
                                   std::pair("broken", &Link::brokenPaths)};
  page.family("paths", "gauge", "Queue pairs or TCP connections on this port, by state.");
  for (const auto& [labels, port] : ports.byLabels()) {
    for (const auto& [state, count] : kPathStates) {
      size_t paths = 0;
      for (const Link* link : port.links) paths += link->*count;
      page.sample("paths", fmt::format(R"({},state="{}")", labels, state), paths);
    }
  }
  page.family("oldest_request_age_seconds", "gauge",
              "Age of the oldest pending request; 0 if there is none.");
  for (const auto& [labels, port] : ports.byLabels()) {
    uint64_t age = 0;
    for (const Link* link : port.links) age = std::max(age, link->oldest.age);
    page.sample("oldest_request_age_seconds", labels, secondsOf(age));
  }
}

// Gauges only: a link is among the worst on one page and not on the next.
void addWorstLinks(Page& page, const Series<const Link*>& links) {
  const auto gauge = [&](const char* name, auto measure, const char* help) {
    page.family(name, "gauge", help);
    for (const auto& [labels, link] : links.byLabels()) {
      if (const std::optional<double> value = (link->*measure)()) page.sample(name, labels, *value);
    }
  };
  gauge("link_send_speed_bytes_per_second", &Link::sendSpeed,
        "Speed of one of the worst links while it had data on its way.");
  gauge("link_wire_speed_bytes_per_second", &Link::wireSpeed, "The same speed, in bytes on the wire.");
  gauge("link_ack_seconds", &Link::ackTime, "Median time to an acknowledgement on one of the worst links.");
  gauge("link_network_wait_ratio", &Link::networkShare,
        "Share of the interval in which one of the worst links had data on its way.");
  gauge("link_peer_wait_ratio", &Link::peerShare,
        "Share of the interval in which one of the worst links waited for the peer to post.");
  gauge("link_oldest_request_age_seconds", &Link::oldestSeconds,
        "Age of the oldest pending request on one of the worst links.");
}

void addFindings(Page& page, std::span<const Finding> all, const Series<const Finding*>& chosen) {
  page.family("findings", "gauge", "Things that hold a job up, by kind.");
  for (size_t kind = 0; kind < diagnose::kKinds.size(); ++kind) {
    page.sample("findings", fmt::format(R"(kind="{}")", diagnose::kKinds[kind].name),
                std::ranges::count(all, static_cast<diagnose::Kind>(kind), &Finding::kind));
  }
  page.family("finding", "gauge", "1 for each of the gravest findings. The labels name the culprit.");
  for (const auto& [labels, finding] : chosen.byLabels()) page.sample("finding", labels, 1);
}

}  // namespace

std::string prometheusPage(std::span<const Process> processes, std::span<const Finding> findings) {
  const Series<const Process*> chosen = chooseProcesses(processes);
  const Series<ExportedPort> ports = choosePorts(processes);
  const Series<const Link*> links = chooseLinks(processes);
  const Series<const Finding*> gravest = chooseFindings(findings);

  Page page;
  page.family("build_info", "gauge", "1, with the version of the nccl-ucx command.");
  page.sample("build_info", "version=" + labelValue(NCCL_UCX_VERSION), 1);
  page.family("collected_timestamp_seconds", "gauge", "When this page was made.");
  page.sample("collected_timestamp_seconds", "", std::time(nullptr));
  page.family("processes", "gauge", "Processes whose counters were read.");
  page.sample("processes", "", processes.size());
  page.family("omitted", "gauge", "What has no series of its own on this page.");
  page.sample("omitted", R"(what="processes")", chosen.omitted());
  page.sample("omitted", R"(what="ports")", ports.omitted());
  page.sample("omitted", R"(what="links")", links.omitted());
  page.sample("omitted", R"(what="findings")", gravest.omitted());

  addFindings(page, findings, gravest);
  addProcesses(page, chosen);
  addPortCounters(page, ports);
  addPortGauges(page, ports);
  addWorstLinks(page, links);
  return page.text;
}

}  // namespace nccl_ucx::cli::top
