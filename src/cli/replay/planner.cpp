#include "cli/replay/planner.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "cli/host/console.h"
#include "cli/host/plugin.h"
#include "cli/host/trace_reader.h"
#include "cli/replay/phases.h"

namespace nccl_ucx::cli {
namespace {

constexpr size_t kMaxInFlight = 256;
constexpr uint64_t kAlignment = 128;

struct Timeline {
  std::vector<Moment> posts;     // of sends
  std::vector<Moment> receives;  // likewise
  std::vector<Moment> arrivals;
  double first = std::numeric_limits<double>::infinity();
  double last = 0;
};

// Puts the transfers in posting order, up to the first that is missing: nothing after it can be matched.
void order(std::vector<Transfer>& transfers, const std::string& file) {
  const auto place = [](const Transfer& transfer) { return std::pair(transfer.group, transfer.index); };
  std::ranges::sort(transfers, {}, place);
  if (std::ranges::adjacent_find(transfers, {}, place) != transfers.end()) {
    throw std::runtime_error(file + " is damaged: it has the same transfer twice");
  }
  for (size_t i = 0; i < transfers.size(); ++i) {
    const auto [group, index] = place(transfers[i]);
    const bool startsNext = index == 0 && group == (i == 0 ? 0 : transfers[i - 1].group + 1);
    const bool continues =
        i > 0 && place(transfers[i - 1]) == std::pair(group, index - 1) && index < Plugin::kMaxGroup;
    if (!startsNext && !continues) transfers.resize(i);
  }
}

// A request is tested only after those before it, and a group completes as one.
void settleEnds(std::vector<Transfer>& transfers) {
  for (size_t i = 1; i < transfers.size(); ++i)
    transfers[i].end = std::max(transfers[i].end, transfers[i - 1].end);
  for (size_t i = transfers.size(); i-- > 1;) {
    if (transfers[i - 1].group == transfers[i].group) transfers[i - 1].end = transfers[i].end;
  }
}

size_t mostInFlight(const std::vector<Transfer>& transfers) {
  size_t most = 1;
  for (size_t newest = 0, oldest = 0; newest < transfers.size(); ++newest) {
    while (transfers[oldest].group < transfers[newest].group &&
           transfers[oldest].end <= transfers[newest].start)
      ++oldest;
    most = std::max(most, newest - oldest + 1);
  }
  return std::min(most, kMaxInFlight);
}

// Each slot is as large as the largest message that will use it.
Slots layOut(size_t count, std::initializer_list<const std::vector<Transfer>*> orders) {
  std::vector<uint64_t> sizes(count, kAlignment);
  for (const auto* transfers : orders) {
    for (size_t i = 0; i < transfers->size(); ++i)
      sizes[i % count] = std::max<uint64_t>(sizes[i % count], (*transfers)[i].capacity);
  }
  Slots slots;
  for (const uint64_t size : sizes) {
    slots.offsets.push_back(slots.bytes);
    slots.bytes += (size + kAlignment - 1) / kAlignment * kAlignment;
  }
  return slots;
}

// Keeps, for each tag, as many transfers as the other end has too.
void keepMatched(std::vector<Transfer>& transfers, const std::vector<Transfer>& others) {
  std::map<int, int64_t> available;
  for (const Transfer& other : others) ++available[other.tag];
  size_t kept = 0;
  for (const Transfer& transfer : transfers) {
    if (available[transfer.tag]-- > 0) transfers[kept++] = transfer;
  }
  transfers.resize(kept);
}

class Planner {
 public:
  explicit Planner(const std::vector<std::string>& files) : timelines_(files.size()) {
    for (const std::string& file : files) {
      const Trace& trace = traces_.emplace_back(readTrace(file));
      const auto [known, added] = rankOf_.emplace(trace.process, static_cast<int>(plan_.ranks.size()));
      if (!added)
        throw std::runtime_error(traces_[known->second].file + " and " + file +
                                 " are traces of the same process");
      plan_.ranks.emplace_back().file = file;
      if (trace.cutShort) console::warn(file + " was cut short; it is replayed as far as it goes");
      if (trace.lostEvents)
        console::warn(file + " lost events; each connection is replayed up to its first gap");
    }
  }

  ReplayPlan plan() {
    std::map<std::pair<int, std::string>, TracedEnd*> receivers;
    for (Trace& trace : traces_) {
      for (auto& [number, end] : trace.ends) {
        if (!end.transfers.empty() && !rankOf_.contains(end.peer)) {
          throw std::runtime_error("a rank is missing: " + trace.file + " has traffic with " + end.peerName +
                                   ", whose trace is not among the files; give all the traces of one job");
        }
        plan_.skippedTransfers += end.transfers.size();
        order(end.transfers, trace.file);
        if (!end.sends) receivers[{rankOf_[trace.process], end.connection}] = &end;
      }
    }
    for (Trace& trace : traces_) {
      for (auto& [number, end] : trace.ends) {
        if (!end.sends || end.transfers.empty()) continue;
        if (const auto receiver = receivers.extract({rankOf_[end.peer], end.connection})) {
          addConnection(rankOf_[trace.process], end, rankOf_[end.peer], *receiver.mapped());
        }
      }
    }
    if (plan_.connections.empty())
      throw std::runtime_error("the traces hold no message that both of its ends recorded");
    std::vector<std::vector<Moment>> moments(timelines_.size());
    for (size_t rank = 0; rank < timelines_.size(); ++rank)
      moments[rank] = orderRank(timelines_[rank], plan_.ranks[rank]);
    // Where receives are posted in the sender's order, none may hold up one that was posted before it.
    for (PlannedConnection& connection : plan_.connections) {
      std::vector<PlannedMessage>& messages = connection.messages;
      for (size_t i = messages.size(); i-- > 1;)
        messages[i - 1].expected = std::min(messages[i - 1].expected, messages[i].expected);
    }
    planPhases(moments, plan_);
    warnOfSeparateRuns();
    return std::move(plan_);
  }

 private:
  void addConnection(int from, TracedEnd& sender, int to, TracedEnd& receiver) {
    std::vector<Transfer> sends = std::move(sender.transfers);
    std::vector<Transfer> receives = std::move(receiver.transfers);
    keepMatched(sends, receives);
    keepMatched(receives, sends);
    if (sends.empty()) return;
    plan_.skippedTransfers -= 2 * sends.size();
    settleEnds(sends);
    settleEnds(receives);

    const auto id = static_cast<uint32_t>(plan_.connections.size());
    PlannedConnection& connection = plan_.connections.emplace_back();
    connection.sender = {from, sender.device, layOut(mostInFlight(sends), {&sends})};

    // A send fills the oldest unfilled buffer with its tag.
    std::map<int, std::deque<uint32_t>> unfilled;
    for (uint32_t i = 0; i < receives.size(); ++i) unfilled[receives[i].tag].push_back(i);
    connection.receiveOrder.resize(receives.size());
    connection.messages.reserve(sends.size());
    for (uint32_t i = 0; i < sends.size(); ++i) {
      Transfer& send = sends[i];
      const uint32_t place = unfilled[send.tag].front();
      unfilled[send.tag].pop_front();
      const Transfer& receive = receives[place];
      if (receive.size != send.size) {
        throw std::runtime_error(formatted("the traces disagree: %s sent %u bytes where %s received %u",
                                           traces_[from].file.c_str(), send.size, traces_[to].file.c_str(),
                                           receive.size));
      }
      const bool endsGroup = place + 1 == receives.size() || receives[place + 1].group != receive.group;
      connection.messages.push_back({send.size, receive.capacity, send.tag, endsGroup});
      connection.receiveOrder[place] = i;
      connection.largestGroup = std::max(connection.largestGroup, static_cast<int>(receive.index) + 1);
      note(timelines_[from], send).posts.push_back({send.start, id, i, false});
      note(timelines_[to], receive).arrivals.push_back({receive.end, id, i, true});
      timelines_[to].receives.push_back({receive.start, id, i, false});
      send.capacity = receive.capacity;
    }
    // A plugin without grouped receives gets them in the sender's order.
    connection.receiver = {to, receiver.device, layOut(mostInFlight(receives), {&receives, &sends})};
  }

  static Timeline& note(Timeline& timeline, const Transfer& transfer) {
    timeline.first = std::min(timeline.first, transfer.start);
    timeline.last = std::max(timeline.last, transfer.end);
    return timeline;
  }

  // Returns its posts and arrivals, in order of time.
  std::vector<Moment> orderRank(Timeline& timeline, PlannedRank& rank) {
    const auto message = [&](const Moment& moment) -> PlannedMessage& {
      return plan_.connections[moment.connection].messages[moment.message];
    };
    std::vector<Moment>& arrivals = timeline.arrivals;
    std::ranges::sort(arrivals, {}, &Moment::time);
    for (uint32_t i = 0; i < arrivals.size(); ++i) message(arrivals[i]).arrival = i;
    const auto arrivalsBefore = [&](const Moment& post) {
      return std::ranges::lower_bound(arrivals, post.time, {}, &Moment::time) - arrivals.begin();
    };
    for (const Moment& post : timeline.posts) message(post).awaited = arrivalsBefore(post);
    for (const Moment& post : std::exchange(timeline.receives, {}))
      message(post).expected = arrivalsBefore(post);
    rank.arrivals = arrivals.size();
    plan_.recordedSeconds = std::max(plan_.recordedSeconds, (timeline.last - timeline.first) / 1e6);
    std::vector<Moment> moments = std::exchange(timeline.posts, {});
    moments.insert(moments.end(), arrivals.begin(), arrivals.end());
    std::ranges::stable_sort(moments, {}, &Moment::time);
    arrivals = {};
    return moments;
  }

  // A pattern such as trace.*.json also takes what an earlier run left. One job's processes may fall into
  // groups with no traffic between them, as on separate rails, but those run at the same time.
  void warnOfSeparateRuns() const {
    std::vector<int> groupOf(traces_.size());
    std::iota(groupOf.begin(), groupOf.end(), 0);
    for (const PlannedConnection& connection : plan_.connections) {
      const int merged = groupOf[connection.receiver.rank];
      const int kept = groupOf[connection.sender.rank];
      if (merged != kept) std::ranges::replace(groupOf, merged, kept);
    }
    std::map<int, Timeline> spans;
    for (size_t rank = 0; rank < groupOf.size(); ++rank) {
      const Timeline& own = timelines_[rank];
      if (own.first <= own.last) note(spans[groupOf[rank]], {.start = own.first, .end = own.last});
    }
    const auto earlier = std::ranges::min_element(spans, {}, [](const auto& one) { return one.second.last; });
    const auto later = std::ranges::max_element(spans, {}, [](const auto& one) { return one.second.first; });
    if (earlier->second.last >= later->second.first) return;
    console::warn(traces_[earlier->first].file + " and " + traces_[later->first].file +
                  " seem to be of different runs, which are now replayed at once; give the traces of one");
  }

  std::vector<Trace> traces_;
  std::map<std::string, int> rankOf_;
  std::vector<Timeline> timelines_;
  ReplayPlan plan_;
};

}  // namespace

ReplayPlan planReplay(const std::vector<std::string>& files) {
  return Planner(files).plan();
}

}  // namespace nccl_ucx::cli
