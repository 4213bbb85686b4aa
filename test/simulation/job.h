// Two hosts that run the real protocol on the simulated network, and check all that it does.
#pragma once

#include <optional>

#include "simulation/network.h"
#include "ucx/p2p/engine.h"

namespace nccl_ucx::test::sim {

namespace p2p = ucx::p2p;

struct Setup {
  Fabric fabric = Fabric::Tcp;
  int ports = 1;
  int parallelPaths = 0;
  bool direct = false;
  bool gpuDirect = false;
  bool hasStandby = false;  // one more port, for a lone one under failover
  int largest = 0;          // message; 0 leaves it to each stream
  Settings settings;

  static Setup any(Dice& dice);
  int links() const { return ports + hasStandby; }
  std::string text() const;
};

// A buffer that knows whether the protocol may touch it.
struct Slot {
  std::vector<std::byte> bytes;
  uint32_t size;  // of its message
  int tag;
  Polling polling;
  uint32_t seed;
  bool lent = false;
};

// One connection with its traffic. The sends are made in another order than the receives, but for each tag.
struct Stream {
  enum class Outcome { Running, Done, Failed, Closed };

  struct End {
    p2p::Session* session = nullptr;
    std::deque<Slot> slots;
    size_t posted = 0;
    size_t done = 0;
    Outcome outcome = Outcome::Running;
    std::optional<Clock::time_point> closingSince;
  };

  int from = 0;
  size_t depth = 0;
  std::vector<size_t> groupSizes;
  size_t groupsPosted = 0;
  End sending;
  End receiving;
  p2p::Memory memory;
  std::unique_ptr<p2p::Sender> sender;
  std::unique_ptr<p2p::Receiver> receiver;
  std::deque<p2p::Send*> sends;
  std::deque<p2p::Receive*> receives;
};

class Job {
 public:
  Job(Dice& dice, const Setup& setup);
  ~Job();

  Network& network() { return network_; }
  Timeline& timeline() { return network_.timeline(); }
  std::deque<Stream>& streams() { return streams_; }
  const Setup& setup() const { return setup_; }
  telemetry::Snapshot counters(int host) const { return hosts_[host].process.counters.snapshot(); }

  Stream& connect(int from, size_t messages);
  // Runs for that long, or until every stream has ended; returns whether they have.
  bool run(Clock::duration limit);
  void pass(Clock::duration time);

  // As NCCL's close, which then frees the buffers.
  void close(Stream& stream, bool sendingEnd);
  // With no word to the peer.
  void exit(int host);

 private:
  struct Host {
    explicit Host(const TimeSource& time) : process(256 << 10, time) {}

    p2p::ProcessContext process;
    std::optional<p2p::Engine> engine;
  };

  oob::PortInfo portInfo(int port) const;
  void plan(Stream& stream, size_t messages);
  void tickAfter(int host, Clock::duration delay);
  void callAfter(int host, Clock::duration delay);
  bool driveSender(Stream& stream);
  bool driveReceiver(Stream& stream);
  void driveClose(Stream& stream, bool sendingEnd);
  void release(Stream& stream, bool sendingEnd);
  void checkPut(const std::byte* target, size_t size) const;
  bool hasEnded() const;

  Dice& dice_;
  const Setup setup_;
  Network network_;
  std::array<Host, 2> hosts_;
  std::array<bool, 2> calling_{};
  std::deque<Stream> streams_;
};

}  // namespace nccl_ucx::test::sim
