#include "cli/control/traffic.h"

#include <sched.h>

#include <algorithm>
#include <span>

#include "cli/control/channel.h"
#include "cli/control/options.h"

namespace nccl_ucx::cli {
namespace {

using Ends = std::span<const Connection>;

struct Stream {
  const Connection* connection;
  uint64_t seed;
  uint64_t filled = 0;
  uint64_t posted = 0;
  uint64_t done = 0;
  std::array<void*, kMaxDepth> requests{};
};

class Traffic {
 public:
  Traffic(Network& network, Ends senders, Ends receivers, const Run& run)
      : network_(network),
        plugin_(*network.plugin),
        run_(run),
        slot_(slotBytes(run.bytes)),
        count_(run.count) {
    if (run.sends) addStreams(senders_, senders, run.leads);
    if (run.receives) addStreams(receivers_, receivers, !run.leads);
    if (run.pingPong && run.leads) arrivals_.reserve(run.count);
  }

  // Plays to the end, and keeps `background` moving meanwhile. That is no progress: it may never end.
  void play(Traffic* background = nullptr) {
    playUntil([&] { return completed_ == count_ * (senders_.size() + receivers_.size()); }, background);
  }

  template <class Condition>
  void playUntil(Condition reached, Traffic* background = nullptr) {
    while (!reached()) {
      const bool moved = step();
      if (moved) network_.progressed.store(true, std::memory_order_relaxed);
      if (!(background && background->step()) && !moved) sched_yield();
    }
  }

  // Changes the number of messages that each connection may post in all.
  void setCount(uint64_t count) { count_ = count; }

  uint64_t mostPosted() const {
    uint64_t most = 0;
    for (const auto* side : {&senders_, &receivers_}) {
      for (const Stream& stream : *side) most = std::max(most, stream.posted);
    }
    return most;
  }

  uint64_t completed() const { return completed_; }

  Timing timing(Clock::time_point start) const {
    Timing timing{.seconds = secondsSince(start), .wrongBytes = wrongBytes_};
    std::vector<double> halves;
    halves.reserve(arrivals_.size());
    for (const Clock::time_point arrival : arrivals_) {
      halves.push_back(std::chrono::duration<double>(arrival - std::exchange(start, arrival)).count() / 2);
    }
    if (halves.empty()) return timing;
    std::sort(halves.begin(), halves.end());
    timing.medianLatency = halves[halves.size() / 2];
    timing.tailLatency = halves[halves.size() * 99 / 100];
    return timing;
  }

 private:
  void addStreams(std::vector<Stream>& streams, Ends ends, bool fromLeader) const {
    streams.reserve(ends.size());
    for (const Connection& end : ends) {
      if (run_.depth < 1 || run_.depth > kMaxDepth || run_.bytes > NCCL_MAX_NET_SIZE ||
          slot_ * run_.depth > end.bufferBytes) {
        throw std::runtime_error("the messages do not fit the connection's buffer");
      }
      streams.push_back({&end, (streams.size() << 48) + (uint64_t{fromLeader} << 47) + (run_.serial << 26)});
    }
  }

  // Each connection posts if it can, and otherwise tests its oldest request.
  bool step() {
    bool moved = false;
    for (Stream& stream : senders_) moved |= postSend(stream) || complete(stream, nullptr);
    for (Stream& stream : receivers_) moved |= postReceive(stream) || completeReceive(stream);
    return moved;
  }

  size_t offset(uint64_t message) const { return message % run_.depth * slot_; }

  bool hasRoom(const Stream& stream) const {
    return stream.posted < count_ && stream.posted < stream.done + run_.depth;
  }

  bool postSend(Stream& stream) {
    if (!hasRoom(stream)) return false;
    if (run_.pingPong && stream.posted >= receivers_[0].done + run_.leads) return false;
    const Connection& end = *stream.connection;
    const size_t at = offset(stream.posted);
    if (run_.check && stream.filled == stream.posted)
      end.buffer.fill(at, run_.bytes, stream.seed + stream.filled++);
    void*& request = stream.requests[stream.posted % kMaxDepth];
    require("isend", plugin_.isend(end.comm, end.buffer.data() + at, run_.bytes, 0, end.mhandle, &request));
    stream.posted += request != nullptr;
    return request != nullptr;
  }

  bool postReceive(Stream& stream) {
    if (!hasRoom(stream)) return false;
    const Connection& end = *stream.connection;
    void* data = end.buffer.data() + offset(stream.posted);
    size_t size = network_.exactReceives ? run_.bytes : slot_;
    int tag = 0;
    void* mhandle = end.mhandle;
    void*& request = stream.requests[stream.posted % kMaxDepth];
    request = nullptr;
    require("irecv", plugin_.irecv(end.comm, 1, &data, &size, &tag, &mhandle, &request));
    stream.posted += request != nullptr;
    return request != nullptr;
  }

  bool complete(Stream& stream, int* size) {
    if (stream.done == stream.posted) return false;
    int done = 0;
    require("test", plugin_.test(stream.requests[stream.done % kMaxDepth], &done, size));
    stream.done += done != 0;
    completed_ += done != 0;
    return done != 0;
  }

  bool completeReceive(Stream& stream) {
    const uint64_t message = stream.done;
    int size = 0;
    if (!complete(stream, &size)) return false;
    if (run_.pingPong && run_.leads) arrivals_.push_back(Clock::now());
    if (run_.check) {
      wrongBytes_ +=
          countWrong(network_, *stream.connection, offset(message), run_.bytes, size, stream.seed + message);
    }
    return true;
  }

  Network& network_;
  const Plugin& plugin_;
  const Run run_;
  const size_t slot_;
  uint64_t count_;
  uint64_t completed_ = 0;  // on all connections
  std::vector<Stream> senders_;
  std::vector<Stream> receivers_;
  std::vector<Clock::time_point> arrivals_;
  uint64_t wrongBytes_ = 0;
};

// Traffic on the first connection each way.
Traffic onFirst(Network& network, const Connections& connections, const Run& run) {
  return {network, {&connections.senders.at(0), 1}, {&connections.receivers.at(0), 1}, run};
}

// Returns once the other side has got here too, and so has received all that this side sent.
void meet(Network& network, const Connections& connections, Traffic* background = nullptr) {
  onFirst(network, connections, {.bytes = 8, .count = 1, .sends = true, .receives = true}).play(background);
}

// Neither side knows beforehand how long the streams must last, and a posted receive cannot be withdrawn. So
// both stop posting, tell each other how far they got, and finish at the higher count.
void endStreams(Network& network, const Connections& connections, Traffic& streams) {
  const uint64_t own = streams.mostPosted();
  streams.setCount(own);
  connections.senders[0].buffer.write(0, &own, sizeof own);
  meet(network, connections, &streams);
  streams.setCount(std::max(own, readNumber(network, connections.receivers[0])));
  streams.play();
}

Timing pingBesideStreams(Network& network, const Connections& connections, const Run& run) {
  Run warmup = run;
  warmup.count = run.warmup;
  Traffic measured = onFirst(network, connections, run);
  const Ends senders = Ends(connections.senders).subspan(1);
  Traffic streams(network, senders, Ends(connections.receivers).subspan(1),
                  {.bytes = run.streamBytes,
                   .count = UINT64_MAX,
                   .depth = run.depth,
                   .sends = run.leads,
                   .receives = !run.leads,
                   .leads = run.leads,
                   .check = run.check,
                   .serial = run.serial});

  meet(network, connections);
  const auto streamsStart = Clock::now();
  // The queues are full by the time that a ring of slots has gone.
  if (run.leads) streams.playUntil([&] { return streams.completed() >= senders.size() * run.depth; });
  onFirst(network, connections, warmup).play(&streams);
  const auto start = Clock::now();
  measured.play(&streams);
  Timing timing = measured.timing(start);
  endStreams(network, connections, streams);
  meet(network, connections);

  const Timing ofStreams = streams.timing(streamsStart);
  timing.wrongBytes += ofStreams.wrongBytes;
  timing.streamBytesPerSecond =
      static_cast<double>(streams.completed() * run.streamBytes) / ofStreams.seconds;
  return timing;
}

}  // namespace

Timing runTraffic(Network& network, const Connections& connections, const Run& run) {
  if (run.pingPong && !(run.sends && run.receives)) throw std::runtime_error("a ping-pong goes both ways");
  if (run.pingPong && run.streamBytes > 0) return pingBesideStreams(network, connections, run);
  const auto traffic = [&](const Run& part) {
    return run.pingPong ? onFirst(network, connections, part)
                        : Traffic(network, connections.senders, connections.receivers, part);
  };
  Run warmup = run;
  warmup.count = run.warmup;
  Traffic measured = traffic(run);

  traffic(warmup).play();
  // The first meeting absorbs the wait for the slower side, so that the second starts both together.
  meet(network, connections);
  meet(network, connections);
  const auto start = Clock::now();
  measured.play();
  meet(network, connections);
  return measured.timing(start);
}

void runBurst(Network& network, const Connections& connections, const Burst& burst) {
  const Ends senders = connections.senders;
  const Ends receivers = connections.receivers;
  if (burst.lateSenders > senders.size() || burst.lateReceivers > receivers.size())
    throw std::runtime_error("more connections are to be late than are open");
  const Run run{
      .bytes = burst.bytes, .count = burst.count, .depth = kBurstDepth, .sends = true, .receives = true};
  Traffic prompt(network, senders.subspan(burst.lateSenders),
                 receivers.first(receivers.size() - burst.lateReceivers), run);
  if (burst.lateSenders + burst.lateReceivers > 0) {
    const auto start = Clock::now();
    prompt.playUntil([&] {
      network.progressed = true;  // this wait is the bench's own
      return secondsSince(start) >= burst.lateSeconds;
    });
    Traffic(network, senders.first(burst.lateSenders), receivers.last(burst.lateReceivers), run)
        .play(&prompt);
  }
  prompt.play();
}

}  // namespace nccl_ucx::cli
