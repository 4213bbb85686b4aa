#include "cli/replay/player.h"

#include <sched.h>
#include <sys/mman.h>

#include <deque>
#include <map>

#include "base/status.h"
#include "cli/control/channel.h"

namespace nccl_ucx::cli {

struct InFlight {
  void* handle;
  size_t messages;
};

// One end of a connection.
struct Playback {
  Connection end;
  const PlannedConnection* plan;
  uint64_t seed;
  bool sends;
  bool grouped;  // receives are posted as recorded, and not one by one in the sender's order
  bool endsInPhase = false;
  size_t filled = 0;
  size_t posted = 0;
  size_t done = 0;
  std::deque<InFlight> requests{};

  size_t indexAt(size_t place) const { return grouped ? plan->receiveOrder[place] : place; }
  bool isFinished() const { return done == plan->messages.size(); }
  // How many arrivals at its rank must come before there is anything for it to do.
  size_t dueAt() const {
    if (sends) return requests.empty() ? plan->messages[posted].awaited : 0;
    return requests.empty() ? 0 : plan->messages[indexAt(done)].expected;
  }
};

// Like NCCL, it polls only the connections that have work.
class Player::Pass {
 public:
  Pass(Network& network, const ReplayPlan& plan, const Replay& replay)
      : network_(network),
        plugin_(*network.plugin),
        plan_(plan),
        replay_(replay),
        maxRequests_(plugin_.version() < 7 ? 8 : NCCL_NET_MAX_REQUESTS),
        arrived_(plan.ranks.at(replay.rank).arrivals) {}

  void open(const Phase& phase, const Connections& opened) {
    for (const bool sends : {true, false}) {
      auto end = (sends ? opened.senders : opened.receivers).begin();
      for (const size_t id : phase.opens) {
        const PlannedConnection& connection = plan_.connections[id];
        if ((sends ? connection.sender : connection.receiver).rank != replay_.rank) continue;
        // A plugin with one buffer to a receive need not match tags at all.
        const bool grouped = !sends && replay_.maxRecvs > 1 && connection.largestGroup <= replay_.maxRecvs;
        Playback stream{*end++, &connection, (id << 40) + (uint64_t{replay_.round} << 32), sends, grouped};
        active_.push_back(&streams_.emplace(std::pair(id, sends), std::move(stream)).first->second);
      }
    }
  }

  // It goes on until every rank is through, since the others may need its messages on other connections.
  Timing play(const Phase& phase, std::atomic<size_t>& unfinished) {
    for (const size_t id : phase.finishes) {
      for (auto found = streams_.lower_bound({id, false});
           found != streams_.end() && found->first.first == id; ++found) {
        found->second.endsInPhase = true;
        if (found->second.isFinished()) --unfinished;
      }
    }
    const auto start = Clock::now();
    while (unfinished > 0 && !(active_.empty() && parked_.empty())) {
      for (; !parked_.empty() && parked_.begin()->first <= arrivedInOrder_; parked_.erase(parked_.begin()))
        active_.push_back(parked_.begin()->second);
      bool moved = false;
      std::erase_if(active_, [&](Playback* stream) {
        const bool advanced = advance(*stream);
        moved |= advanced;
        if (stream->isFinished() && stream->endsInPhase) --unfinished;
        return stream->isFinished() || (!advanced && park(*stream));
      });
      if (moved) {
        network_.progressed.store(true, std::memory_order_relaxed);
      } else {
        sched_yield();
      }
    }
    return {.seconds = secondsSince(start), .wrongBytes = std::exchange(wrongBytes_, 0)};
  }

  void closeFinished() {
    std::erase_if(streams_, [&](const auto& entry) {
      const Playback& stream = entry.second;
      if (stream.endsInPhase) closeConnection(network_, stream.end, stream.sends);
      return stream.endsInPhase;
    });
  }

 private:
  bool advance(Playback& stream) {
    if (stream.sends) return postSend(stream) || complete(stream, nullptr) > 0;
    return postReceive(stream) || (stream.dueAt() <= arrivedInOrder_ && completeReceive(stream));
  }

  bool park(Playback& stream) {
    const size_t due = stream.dueAt();
    if (due > arrivedInOrder_) parked_.emplace(due, &stream);
    return due > arrivedInOrder_;
  }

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
    if (stream.posted == stream.plan->messages.size() ||
        !hasRoom(stream, slots, 1, maxRequests_ * replay_.maxRecvs))
      return false;
    const PlannedMessage& message = stream.plan->messages[stream.posted];
    if (arrivedInOrder_ < message.awaited) return false;
    const Connection& end = stream.end;
    const uint64_t at = slots.offsetOf(stream.posted);
    if (replay_.check && stream.filled == stream.posted)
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
      data[count] = stream.end.buffer.data() + slots.offsetOf(stream.posted + count);
      sizes[count] = message.capacity;
      tags[count] = message.tag;
      mhandles[count] = stream.end.mhandle;
      last = !stream.grouped || message.endsGroup;
    }
    void* request = nullptr;
    require("irecv", plugin_.irecv(stream.end.comm, count, data.data(), sizes.data(), tags.data(),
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
      if (replay_.check)
        wrongBytes_ += countWrong(network_, stream.end, at, message.size, sizes[i], stream.seed + index);
      arrived_[message.arrival] = true;
    }
    while (arrivedInOrder_ < arrived_.size() && arrived_[arrivedInOrder_]) ++arrivedInOrder_;
    return count > 0;
  }

  Network& network_;
  const Plugin& plugin_;
  const ReplayPlan& plan_;
  const Replay replay_;
  const size_t maxRequests_;
  std::map<std::pair<size_t, bool>, Playback> streams_;  // by connection, and whether it sends
  std::vector<Playback*> active_;
  std::multimap<size_t, Playback*> parked_;  // by when they are due
  std::vector<bool> arrived_;
  size_t arrivedInOrder_ = 0;
  uint64_t wrongBytes_ = 0;
};

Player::Player(const ReplayPlan& plan) : plan_(plan) {
  void* shared =
      mmap(nullptr, sizeof *unfinished_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw systemError("cannot allocate shared memory");
  unfinished_ = new (shared) std::atomic<size_t>;
}

Player::~Player() {
  munmap(unfinished_, sizeof *unfinished_);
}

Timing Player::play(Network& network, Connections& opened, const Replay& replay) {
  const Phase& phase = plan_.phases.at(replay.phase);
  if (replay.phase == 0) pass_ = std::make_unique<Pass>(network, plan_, replay);
  pass_->open(phase, opened);
  const Timing timing = pass_->play(phase, *unfinished_);
  if (plan_.phases.size() > 1) {
    opened.senders.clear();
    opened.receivers.clear();
    pass_->closeFinished();
  }
  return timing;
}

}  // namespace nccl_ucx::cli
