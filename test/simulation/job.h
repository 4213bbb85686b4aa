// Two hosts that run the real protocols on the simulated network, from the handshake to the exit.
#pragma once

#include "simulation/process.h"
#include "simulation/traffic.h"

namespace nccl_ucx::test::sim {

struct Setup {
  Fabric fabric = Fabric::Tcp;
  int ports = 1;
  bool hasStandby = false;  // one more port, for a lone one under failover
  oob::Width width;
  size_t workers = 1;  // on each host, which share its control sockets
  std::chrono::microseconds roundTrip{};
  uint32_t speed = 0;  // that the NICs report, in Mbit/s
  int largest = 0;     // message; 0 leaves it to each stream
  Settings settings;

  static Setup any(Dice& dice);
  int links() const { return ports + hasStandby; }
  Duration peerTimeout() const { return settings.peerTimeoutOn(fabric == Fabric::Tcp); }
  std::string text() const;
};

class Job {
 public:
  Job(Dice& dice, const Setup& setup);
  ~Job();

  Network& network() { return network_; }
  Timeline& timeline() { return network_.timeline; }
  Process& host(int index) { return hosts_[index]; }
  std::deque<Stream>& streams() { return streams_; }
  const Setup& setup() const { return setup_; }
  void setPeerTimeout(std::chrono::seconds timeout) { setup_.settings.peerTimeout = timeout; }
  telemetry::Snapshot counters(int host) const { return hosts_[host].context.counters.snapshot(); }

  // Starts a handshake, between the two hosts' first workers unless told otherwise.
  Stream& connect(int from, size_t messages, size_t worker = 0);
  // Runs for that long, or until every stream has ended; returns whether they have.
  bool run(Duration limit);
  void pass(Duration time);
  // Returns how long it took.
  Duration runUntil(const std::function<bool()>& holds);

  // As NCCL's close, which then frees the buffers.
  void close(Stream& stream, bool sends);
  // These return how long the caller had to wait. The first closes all, and leaves the workers to linger.
  Duration finalize(int host);
  Duration exit(int host);
  // As _exit or SIGKILL.
  void kill(int host);

 private:
  oob::PortInfo portInfo(int port) const;
  Process::Worker& workerOf(const Stream& stream, bool sends) {
    return hosts_[sends ? stream.from : 1 - stream.from].workers[stream.worker];
  }
  void onHandshake(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel);
  void answer(Stream& stream, const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel);
  void advanceCall(Stream& stream);
  void callAfter(int host, Duration delay);
  bool drive(Stream& stream, bool sends);
  Duration linger(int host, proto::Lingering::By who);
  void retireWhenDelivered(Process::Worker& worker);

  Dice& dice_;
  Setup setup_;
  Network network_;
  Nics::Registry registry_;
  std::deque<Process> hosts_;
  std::array<bool, 2> calling_{};
  std::array<bool, 2> exiting_{};
  std::deque<Stream> streams_;
};

}  // namespace nccl_ucx::test::sim
