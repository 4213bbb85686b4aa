#pragma once

#include <cstdlib>

#include "simulation/job.h"
#include "support/catch.h"
#include "unit/ensure.h"

namespace nccl_ucx::test::sim {

using Outcome = Stream::Outcome;
using Cut = Network::Cut;

// What a scenario works with.
struct Run {
  Dice& dice;
  Job& job;
  Network& network;
  const Setup& setup;
  const LogTap& log;

  // A few connections, both ways, on any of the workers.
  void connectSome() const {
    for (size_t left = 1 + dice.below(3); left > 0; --left)
      job.connect(dice.flip(), 1 + dice.below(25), dice.below(setup.workers));
  }

  // A connection that has carried its messages, and is idle.
  Stream& establish(int from = 0, size_t worker = 0) const {
    Stream& stream = job.connect(from, 1, worker);
    expectAllDone();
    job.pass(1s + 1ms * dice.below(1000) + 4 * setup.roundTrip);
    return stream;
  }

  // Some moment in the traffic, or in the handshakes before it.
  void passAWhile() const {
    job.pass(1us * dice.below(dice.pick({300, 3000, 30000})) + setup.roundTrip * dice.below(10));
  }

  // Only those of the data, unless the control sockets take them too.
  void cutLinks(Cut how = Cut::BothWays) const {
    for (int port = 0; port < setup.links(); ++port) network.cut(port, how);
  }
  void cutAll() const {
    cutLinks();
    network.cutControlSockets();
  }
  void mendAll() const {
    for (int port = 0; port < setup.links(); ++port) network.mend(port);
    network.mendControlSockets();
  }

  // Only the kernel's keepalive tells a cut that follows a ping from a peer that has stopped.
  Duration longestToFail() const { return setup.peerTimeout() * 6 / 5 + 6s; }
  Duration longEnough() const { return 60s + 300 * setup.roundTrip; }

  void expectAllDone(std::optional<Duration> limit = {}) const {
    ensure(job.run(limit.value_or(longEnough())), "the job hangs");
    for (const Stream& stream : job.streams()) {
      for (const Stream::End* end : {&stream.sending, &stream.receiving})
        ensure(end->outcome != Outcome::Failed, "a stream has failed");
    }
  }

  void closeAll() const {
    for (Stream& stream : job.streams()) {
      for (const bool sends : {true, false}) job.close(stream, sends);
    }
    ensure(job.run(2s), "a close hangs");
  }

  bool hasWarned(const std::string& text) const { return log.warnings.find(text) != std::string::npos; }
};

// Thrown by a run whose dice have not led to what its test is about.
struct Unreached {};

inline void reachedIf(bool holds) {
  if (!holds) throw Unreached();
}

using Adjust = std::function<void(Dice&, Setup&)>;

inline unsigned numberFrom(const char* variable, unsigned fallback) {
  const char* text = std::getenv(variable);
  return text ? std::stoul(text) : fallback;
}

// Runs a scenario on SIMULATION_RUNS set-ups, from SIMULATION_SEED on. A failure names its seed. One that
// costs several times as much as others gets that much fewer. A quarter of the runs at least must reach their
// assertions.
inline void forEachSeed(const std::function<void(const Run&)>& scenario,
                        const std::vector<Adjust>& adjustments = {}, unsigned cost = 1) {
  const unsigned first = numberFrom("SIMULATION_SEED", 1);
  const unsigned runs = (numberFrom("SIMULATION_RUNS", 200) + cost - 1) / cost;
  unsigned reached = 0;
  for (unsigned seed = first; seed < first + runs; ++seed) {
    Dice dice(seed);
    Setup setup = Setup::any(dice);
    setup.speed = seed % 2 * 10'000;
    for (const Adjust& adjust : adjustments) adjust(dice, setup);
    const LogTap log;
    try {
      Job job(dice, setup);
      scenario({dice, job, job.network(), job.setup(), log});
      for (const Stream& stream : job.streams()) stream.checkUntouched();
      ++reached;
    } catch (const Unreached&) {
      continue;
    } catch (const std::exception& error) {
      FAIL("SIMULATION_SEED=" << seed << " (" << setup.text() << "): " << error.what() << "\n"
                              << log.warnings << log.notes);
    }
  }
  REQUIRE(reached >= runs / 4);
}

inline void onTcp(Dice& /*dice*/, Setup& setup) {
  setup.fabric = Fabric::Tcp;
}

inline void onRc(Dice& /*dice*/, Setup& setup) {
  setup.fabric = Fabric::Rc;
}

inline void byDefault(Dice& /*dice*/, Setup& setup) {
  setup.settings.peerTimeout.reset();
}

inline void farApart(Dice& dice, Setup& setup) {
  setup.roundTrip = dice.pick({100ms, 300ms, 400ms, 1000ms});
  setup.settings.peerTimeout.reset();
}

inline void withFailover(Dice& dice, Setup& setup) {
  if (setup.fabric == Fabric::Ud) setup.fabric = Fabric::Rc;
  setup.settings.failover = true;
  setup.settings.peerTimeout = 30s;
  setup.hasStandby = setup.ports == 1 && dice.below(4) > 0;
}

inline void withSpareLink(Dice& dice, Setup& setup) {
  withFailover(dice, setup);
  setup.hasStandby = setup.ports == 1;
}

inline void perhapsWithFailover(Dice& dice, Setup& setup) {
  if (dice.flip()) withFailover(dice, setup);
}

inline Adjust withMessagesUpTo(int largest) {
  return [=](Dice& /*dice*/, Setup& setup) { setup.largest = largest; };
}

}  // namespace nccl_ucx::test::sim
