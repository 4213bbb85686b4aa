#include "cli/traffic.h"

#include <sched.h>

#include <algorithm>

#include "cli/channel.h"
#include "cli/options.h"

namespace nccl_ucx::cli {
namespace {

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
  // Uses the first `width` connections.
  Traffic(Network& network, const Connections& connections, const Run& run, size_t width)
      : network_(network), plugin_(*network.plugin), run_(run), slot_(slotBytes(run.bytes)) {
    for (size_t i = 0; i < width; ++i) {
      if (run.sends) senders_.push_back(stream(connections.senders.at(i), i, run.leads));
      if (run.receives) receivers_.push_back(stream(connections.receivers.at(i), i, !run.leads));
    }
    if (run.pingPong && run.leads) arrivals_.reserve(run.count);
  }

  void play() {
    for (uint64_t left = run_.count * (senders_.size() + receivers_.size()); left > 0;) {
      bool moved = false;
      // Each connection posts if it can, and otherwise tests its oldest request.
      for (Stream& stream : senders_) {
        if (postSend(stream)) {
          moved = true;
        } else if (complete(stream, nullptr)) {
          moved = true;
          --left;
        }
      }
      for (Stream& stream : receivers_) {
        if (postReceive(stream)) {
          moved = true;
        } else if (completeReceive(stream)) {
          moved = true;
          --left;
        }
      }
      if (moved) {
        network_.progressed.store(true, std::memory_order_relaxed);
      } else {
        sched_yield();
      }
    }
  }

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
  Stream stream(const Connection& connection, uint64_t index, bool fromLeader) const {
    if (run_.depth < 1 || run_.depth > kMaxDepth || run_.bytes > NCCL_MAX_NET_SIZE ||
        slot_ * run_.depth > connection.bufferBytes) {
      throw std::runtime_error("the messages do not fit the connection's buffer");
    }
    return {&connection, (index << 48) + (uint64_t{fromLeader} << 47) + (run_.serial << 26)};
  }

  size_t offset(uint64_t message) const { return message % run_.depth * slot_; }

  bool hasRoom(const Stream& stream) const {
    return stream.posted < run_.count && stream.posted < stream.done + run_.depth;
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
  std::vector<Stream> senders_;
  std::vector<Stream> receivers_;
  std::vector<Clock::time_point> arrivals_;
  uint64_t wrongBytes_ = 0;
};

// Returns once the other side has got here too, and so has received all that this side sent.
void meet(Network& network, const Connections& connections) {
  Traffic(network, connections, {.bytes = 8, .count = 1, .sends = true, .receives = true}, 1).play();
}

}  // namespace

Timing runTraffic(Network& network, const Connections& connections, const Run& run) {
  if (run.pingPong && !(run.sends && run.receives)) throw std::runtime_error("a ping-pong goes both ways");
  const size_t width = run.pingPong ? 1 : connections.senders.size();
  Run warmup = run;
  warmup.count = run.warmup;
  Traffic measured(network, connections, run, width);

  Traffic(network, connections, warmup, width).play();
  // The first meeting absorbs the wait for the slower side, so that the second starts both together.
  meet(network, connections);
  meet(network, connections);
  const auto start = Clock::now();
  measured.play();
  meet(network, connections);
  return measured.timing(start);
}

}  // namespace nccl_ucx::cli
