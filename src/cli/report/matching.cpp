#include "cli/report/matching.h"

#include <map>
#include <set>
#include <span>
#include <tuple>

#include "cli/host/console.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

using Transfers = std::span<const Transfer>;

// NCCL keeps traffic within a host off the network. So processes of one host name that exchange data are
// containers or namespaces, and may well be on different machines.
void numberMachines(Job& job, const std::vector<RecordedEnd>& ends) {
  std::set<std::string> sharedNames;
  for (const RecordedEnd& end : ends) {
    const std::string& host = job.processes[end.own.process].host;
    if (end.peer != end.own.process && host == job.processes[end.peer].host) sharedNames.insert(host);
  }
  std::map<std::string, uint32_t> numbers;
  for (Process& process : job.processes) {
    process.machine = sharedNames.contains(process.host)
                          ? job.machines
                          : numbers.try_emplace(process.host, job.machines).first->second;
    if (process.machine == job.machines) ++job.machines;
  }
}

Transfers beforeFirstGap(Transfers transfers) {
  size_t count = 0;
  for (uint64_t next = 0; count < transfers.size() && transfers[count].group <= next; ++count)
    next = transfers[count].group + 1;
  return transfers.first(count);
}

// Calls `pair` with each send and the buffer that it filled: a connection's nth send with a tag fills its nth
// buffer with that tag.
template <class Pair>
void pairTransfers(Transfers sends, Transfers receives, Pair pair) {
  const auto isPlain = [&](const Transfer& one) { return one.index == 0 && one.tag == sends[0].tag; };
  if (std::ranges::all_of(sends, isPlain) && std::ranges::all_of(receives, isPlain)) {
    // Both ends then number the requests alike, which bridges lost events.
    for (const Transfer& send : sends) {
      const auto receive = std::ranges::lower_bound(receives, send.group, {}, &Transfer::group);
      if (receive != receives.end() && receive->group == send.group) pair(send, *receive);
    }
    return;
  }
  std::multimap<int, const Transfer*> unfilled;
  for (const Transfer& receive : beforeFirstGap(receives)) unfilled.emplace(receive.tag, &receive);
  for (const Transfer& send : beforeFirstGap(sends)) {
    const auto oldest = unfilled.lower_bound(send.tag);
    if (oldest == unfilled.end() || oldest->first != send.tag) continue;
    pair(send, *oldest->second);
    unfilled.erase(oldest);
  }
}

// False, with nothing added, if the ends disagree about a size.
bool addMessages(Link& link, Transfers sends, Transfers receives) {
  const size_t before = link.messages.size();
  bool agree = true;
  pairTransfers(sends, receives, [&](const Transfer& send, const Transfer& receive) {
    agree = agree && send.size == receive.size;
    link.messages.push_back({.sendPosted = send.start,
                             .sendDone = send.end,
                             .receivePosted = receive.start,
                             .arrived = receive.end,
                             .size = send.size,
                             .wireSize = std::max(std::min(send.wireSize, receive.wireSize), 1U),
                             .opening = receive.start <= receives[0].end});
  });
  if (!agree) link.messages.resize(before);
  return agree;
}

void countTraffic(Job& job, Link& link, const RecordedEnd& end) {
  uint64_t bytes = 0;
  for (const Transfer& transfer : end.transfers) {
    job.deliveries.push_back({transfer.end, end.own.process, transfer.size});
    bytes += transfer.size;
    link.wireBytes += transfer.wireSize;
  }
  link.bytes += bytes;
  link.messageCount += end.transfers.size();
  job.processes[link.from.process].sentBytes += bytes;
  job.processes[link.to.process].receivedBytes += bytes;
}

// The links of one pair of processes are at the end of the list, and few.
Link& linkBetween(Job& job, LinkEnd from, LinkEnd to) {
  for (auto link = job.links.rbegin(); link != job.links.rend(); ++link) {
    if (link->from.process != from.process || link->to.process != to.process) break;
    if (link->from == from && link->to == to) return *link;
  }
  Link& link = job.links.emplace_back();
  link.from = from;
  link.to = to;
  return link;
}

auto connectionOf(const RecordedEnd& end) {
  return end.sends ? std::tuple(end.own.process, end.peer, end.connection)
                   : std::tuple(end.peer, end.own.process, end.connection);
}

}  // namespace

Job matchEnds(Recording recording) {
  Job job;
  job.processes = std::move(recording.processes);
  job.devices = std::move(recording.devices);
  std::vector<RecordedEnd>& ends = recording.ends;
  numberMachines(job, ends);
  std::ranges::sort(ends, {},
                    [](const RecordedEnd& end) { return std::pair(connectionOf(end), !end.sends); });

  std::set<std::string> disagreeing;
  for (size_t i = 0; i < ends.size(); ++i) {
    const RecordedEnd end = std::move(ends[i]);
    if (!end.sends || i + 1 == ends.size() || ends[i + 1].sends ||
        connectionOf(ends[i + 1]) != connectionOf(end)) {
      const LinkEnd other{end.peer};
      countTraffic(job, end.sends ? linkBetween(job, end.own, other) : linkBetween(job, other, end.own), end);
      continue;
    }
    const RecordedEnd receiver = std::move(ends[++i]);
    Link& link = linkBetween(job, end.own, receiver.own);
    const Process& receiving = job.processes[receiver.own.process];
    const bool hasLess =
        (receiving.cutShortAt || receiving.lostEventsAt) && receiver.transfers.size() < end.transfers.size();
    countTraffic(job, link, hasLess ? end : receiver);
    if (!addMessages(link, end.transfers, receiver.transfers))
      disagreeing.insert(job.processes[end.own.process].file + " with " + receiving.file);
  }
  for (Link& link : job.links) std::ranges::sort(link.messages, {}, &Message::arrived);
  if (!disagreeing.empty()) {
    console::warn("some connections are not timed, because their ends disagree about a message's size: " +
                  someOf({disagreeing.begin(), disagreeing.end()}));
  }
  return job;
}

}  // namespace nccl_ucx::cli::report
