#include "cli/top/cluster.h"

#include <tuple>

#include "base/text.h"
#include "base/wire.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli::top {
namespace {

// In all-to-all a job has a link for each pair of ranks, which is too many to send.
constexpr size_t kMostLinksSent = 64;

// The worst, and a sample of the others to compare those with.
void thinOut(std::vector<Link>& links) {
  if (links.size() <= kMostLinksSent) return;
  std::ranges::stable_sort(links, isWorse);
  constexpr size_t kHalf = kMostLinksSent / 2;
  for (size_t i = 0; i < kHalf; ++i)
    std::swap(links[kHalf + i], links[kHalf + i * (links.size() - kHalf) / kHalf]);
  links.resize(kMostLinksSent);
}

Json pack(std::vector<Process> processes) {
  WireWriter wire;
  wire(processes.empty() && isConfined());
  for (Process& process : processes) {
    thinOut(process.links);
    wire(process.origin, process.onNode, process.stopped, process.links, process.activity, process.nics,
         static_cast<uint32_t>(process.ports.size()));
    for (const auto& [name, totals] : process.ports) wire(name, totals);
  }
  std::string hex;
  for (const unsigned char byte : wire.bytes())
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

void unpack(const Json& answer, const std::string& host, View& view) {
  const auto& hex = answer.get_ref<const std::string&>();
  const auto digit = [&](size_t i) { return hex[i] <= '9' ? hex[i] & 15 : (hex[i] & 15) + 9; };
  std::string bytes;
  for (size_t i = 0; i + 1 < hex.size(); i += 2) bytes += static_cast<char>(digit(i) << 4 | digit(i + 1));
  WireReader wire(bytes);
  bool confined = false;
  wire(confined);
  if (confined) view.confinedHosts.insert(host);
  while (!wire.isAtEnd()) {
    Process process;
    uint32_t ports = 0;
    wire(process.origin, process.onNode, process.stopped, process.links, process.activity, process.nics,
         ports);
    for (std::string name; ports > 0; --ports) {
      wire(name);
      wire(process.ports[name]);
    }
    view.processes.push_back(std::move(process));
  }
}

void keepJob(const std::string& job, View& view) {
  std::erase_if(view.processes, [&](const Process& process) {
    if (process.origin.job != job && !process.origin.job.empty()) view.otherJobs.insert(process.origin.job);
    return process.origin.job != job;
  });
}

Json awaitMessage(Channel& channel, Clock::time_point deadline) {
  for (;; awaitInput({channel.descriptor()}, deadline)) {
    if (std::optional<Json> message = channel.receive()) return *message;
    if (Clock::now() >= deadline) throw std::runtime_error("it has not answered in time");
  }
}

}  // namespace

Cluster::Cluster(const std::optional<Rendezvous>& rendezvous, std::optional<std::string> job)
    : job_(std::move(job)) {
  if (!rendezvous) return;
  timeout_ = rendezvous->timeout;
  const std::string missing = acceptRanks(*rendezvous, [&](Peer peer) { peers_.push_back(std::move(peer)); });
  if (!missing.empty()) console::fail(missing);
  look();  // so that the first interval starts at one time on all hosts
}

View Cluster::look() {
  for (const Peer& peer : peers_) peer.channel->send("look");
  View view;
  view.processes = monitor_.look();
  std::set<std::string> hosts{describeHost().host};
  if (view.processes.empty() && isConfined()) view.confinedHosts = hosts;
  const Clock::time_point deadline = Clock::now() + timeout_;
  std::erase_if(peers_, [&](const Peer& peer) {
    try {
      unpack(awaitMessage(*peer.channel, deadline), peer.hello.host, view);
      hosts.insert(peer.hello.host);
      return false;
    } catch (const std::exception& error) {
      console::fail(formatted("left out %s: %s", peer.hello.host.c_str(), error.what()));
      return true;
    }
  });

  // Several ranks may have looked at one host.
  std::set<uint64_t> seen;
  std::erase_if(view.processes,
                [&](const Process& process) { return !seen.insert(process.origin.process).second; });
  if (job_) keepJob(*job_, view);
  std::ranges::sort(view.processes, {}, [](const Process& process) {
    return std::tie(process.origin.job, process.origin.host, process.origin.rank, process.origin.pid);
  });
  view.hosts = hosts.size();
  view.findings = findingsIn(view.processes);
  return view;
}

void serveRankZero(const Rendezvous& rendezvous, std::chrono::seconds interval) {
  const Peer leader = connectToRankZero(rendezvous);
  Monitor monitor;
  // Rank 0 alone gives the verdict: a launcher ends the job, results and all, when any rank fails.
  try {
    do {
      awaitMessage(*leader.channel, Clock::now() + interval + 10 * rendezvous.timeout);
    } while (leader.channel->send(pack(monitor.look())));
  } catch (const std::runtime_error&) {
    // It has gone.
  }
}

}  // namespace nccl_ucx::cli::top
