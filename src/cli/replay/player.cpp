#include "cli/replay/player.h"

#include <sched.h>

#include <deque>

#include "cli/control/channel.h"

namespace nccl_ucx::cli {
namespace {

struct InFlight {
  void* handle;
  size_t messages;
};

struct Playback {
  const Connection* end;
  const PlannedConnection* plan;
  uint64_t seed;
  bool grouped = false;  // receives are posted as recorded, and not one by one in the sender's order
  size_t filled = 0;
  size_t posted = 0;
  size_t done = 0;
  std::deque<InFlight> requests{};

  size_t indexAt(size_t place) const { return grouped ? plan->receiveOrder[place] : place; }
};

class Player {
 public:
  Player(Network& network, const Connections& connections, const ReplayPlan& plan, const Replay& replay)
      : network_(network),
        plugin_(*network.plugin),
        check_(replay.check),
        maxRequests_(plugin_.version() < 7 ? 8 : NCCL_NET_MAX_REQUESTS),
        maxRecvs_(replay.maxRecvs) {
    const PlannedRank& rank = plan.ranks.at(replay.rank);
    const auto add = [&](auto& streams, const std::vector<Connection>& ends, const std::vector<size_t>& ids) {
      for (size_t i = 0; i < ids.size(); ++i) {
        streams.push_back(
            {&ends.at(i), &plan.connections[ids[i]], (ids[i] << 40) + (uint64_t{replay.round} << 32)});
        left_ += streams.back().plan->messages.size();
      }
    };
    add(senders_, connections.senders, rank.sends);
    add(receivers_, connections.receivers, rank.receives);
    // A plugin with one buffer to a receive need not match tags at all.
    for (Playback& stream : receivers_)
      stream.grouped = maxRecvs_ > 1 && stream.plan->largestGroup <= maxRecvs_;
    arrived_.resize(rank.arrivals);
  }

  Timing play() {
    const auto start = Clock::now();
    while (left_ > 0) {
      bool moved = false;
      for (Playback& stream : senders_) moved |= postSend(stream) || complete(stream, nullptr) > 0;
      for (Playback& stream : receivers_) moved |= postReceive(stream) || completeReceive(stream);
      if (moved) {
        network_.progressed.store(true, std::memory_order_relaxed);
      } else {
        sched_yield();
      }
    }
    return {.seconds = secondsSince(start), .wrongBytes = wrongBytes_};
  }

 private:
  static bool hasRoom(const Playback& stream, const Slots& slots, size_t messages, size_t maxRequests) {
    return stream.posted + messages <= stream.done + slots.offsets.size() &&
           stream.requests.size() < maxRequests;
  }

  static bool track(Playback& stream, void* request, size_t messages) {
    if (!request) return false;
    stream.requests.push_back({request, messages});
    stream.posted += messages;
    return true;
  }

  bool postSend(Playback& stream) {
    const Slots& slots = stream.plan->sender.slots;
    if (stream.posted == stream.plan->messages.size() || !hasRoom(stream, slots, 1, maxRequests_ * maxRecvs_))
      return false;
    const PlannedMessage& message = stream.plan->messages[stream.posted];
    if (arrivedInOrder_ < message.awaited) return false;
    const Connection& end = *stream.end;
    const uint64_t at = slots.offsetOf(stream.posted);
    if (check_ && stream.filled == stream.posted)
      end.buffer.fill(at, message.size, stream.seed + stream.filled++);
    void* request = nullptr;
    require("isend", plugin_.isend(end.comm, end.buffer.data() + at, message.size, message.tag, end.mhandle,
                                   &request));
    return track(stream, request, 1);
  }

  bool postReceive(Playback& stream) {
    const Slots& slots = stream.plan->receiver.slots;
    if (stream.posted == stream.plan->messages.size()) return false;
    std::array<void*, Plugin::kMaxGroup> data;
    std::array<size_t, Plugin::kMaxGroup> sizes;
    std::array<int, Plugin::kMaxGroup> tags;
    std::array<void*, Plugin::kMaxGroup> mhandles;
    int count = 0;
    for (bool last = false; !last; ++count) {
      if (!hasRoom(stream, slots, count + 1, maxRequests_)) return false;
      const PlannedMessage& message = stream.plan->messages[stream.indexAt(stream.posted + count)];
      data[count] = stream.end->buffer.data() + slots.offsetOf(stream.posted + count);
      sizes[count] = message.capacity;
      tags[count] = message.tag;
      mhandles[count] = stream.end->mhandle;
      last = !stream.grouped || message.endsGroup;
    }
    void* request = nullptr;
    require("irecv", plugin_.irecv(stream.end->comm, count, data.data(), sizes.data(), tags.data(),
                                   mhandles.data(), &request));
    return track(stream, request, count);
  }

  // How many messages the oldest request completed.
  size_t complete(Playback& stream, int* sizes) {
    if (stream.requests.empty()) return 0;
    const InFlight oldest = stream.requests.front();
    int done = 0;
    require("test", plugin_.test(oldest.handle, &done, sizes));
    if (!done) return 0;
    stream.requests.pop_front();
    stream.done += oldest.messages;
    left_ -= oldest.messages;
    return oldest.messages;
  }

  bool completeReceive(Playback& stream) {
    const size_t first = stream.done;
    std::array<int, Plugin::kMaxGroup> sizes;
    const size_t count = complete(stream, sizes.data());
    for (size_t i = 0; i < count; ++i) {
      const size_t index = stream.indexAt(first + i);
      const PlannedMessage& message = stream.plan->messages[index];
      const uint64_t at = stream.plan->receiver.slots.offsetOf(first + i);
      if (check_)
        wrongBytes_ += countWrong(network_, *stream.end, at, message.size, sizes[i], stream.seed + index);
      arrived_[message.arrival] = true;
    }
    while (arrivedInOrder_ < arrived_.size() && arrived_[arrivedInOrder_]) ++arrivedInOrder_;
    return count > 0;
  }

  Network& network_;
  const Plugin& plugin_;
  const bool check_;
  const size_t maxRequests_;
  const int maxRecvs_;
  std::vector<Playback> senders_;
  std::vector<Playback> receivers_;
  std::vector<bool> arrived_;
  size_t arrivedInOrder_ = 0;
  uint64_t left_ = 0;
  uint64_t wrongBytes_ = 0;
};

}  // namespace

Timing playRank(Network& network, const Connections& connections, const ReplayPlan& plan,
                const Replay& replay) {
  return Player(network, connections, plan, replay).play();
}

}  // namespace nccl_ucx::cli
