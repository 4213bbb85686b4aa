#pragma once

#include <cstdlib>

#include "simulation/job.h"
#include "support/catch.h"
#include "unit/ensure.h"

namespace nccl_ucx::test::sim {

inline constexpr auto kLongEnough = 60s;

using Scenario = std::function<void(Dice&, Job&)>;

inline unsigned numberFrom(const char* variable, unsigned fallback) {
  const char* text = std::getenv(variable);
  return text ? std::stoul(text) : fallback;
}

// Runs a scenario on SIMULATION_RUNS set-ups, from SIMULATION_SEED on. A failure names its seed.
// One that costs several times as much as others gets that much fewer.
inline void forEachSeed(const Scenario& scenario, void (*adjust)(Dice&, Setup&) = nullptr,
                        unsigned cost = 1) {
  const unsigned first = numberFrom("SIMULATION_SEED", 1);
  for (unsigned seed = first; seed < first + (numberFrom("SIMULATION_RUNS", 300) + cost - 1) / cost; ++seed) {
    Dice dice(seed);
    Setup setup = Setup::any(dice);
    if (adjust) adjust(dice, setup);
    const LogTap log;
    try {
      Job job(dice, setup);
      scenario(dice, job);
    } catch (const std::exception& error) {
      FAIL("SIMULATION_SEED=" << seed << " (" << setup.text() << "): " << error.what() << "\n"
                              << log.warnings << log.notes);
    }
  }
  SUCCEED();
}

// A few connections, both ways.
inline void connectSome(Dice& dice, Job& job) {
  for (size_t left = 1 + dice.below(3); left > 0; --left) job.connect(dice.flip(), 1 + dice.below(25));
}

// Some moment in the traffic, or in the handshakes before it.
inline void passAWhile(Dice& dice, Job& job) {
  job.pass(1us * dice.below(dice.pick({300, 3000, 30000})));
}

inline void expectAllDone(Job& job, Clock::duration limit) {
  ensure(job.run(limit), "the job hangs");
  for (const Stream& stream : job.streams()) {
    for (const Stream::End* end : {&stream.sending, &stream.receiving}) {
      if (end->outcome == Stream::Outcome::Closed) continue;
      if (end->outcome != Stream::Outcome::Done) end->session->requireActive();
      ensure(end->outcome == Stream::Outcome::Done, "a stream has failed");
    }
  }
}

// A side that has sent nothing yet has only its keepalive to go by.
inline Clock::duration longestToFail(const Job& job) {
  return Clock::duration(job.setup().settings.peerTimeout) * 4 / 3 + 4s;
}

inline void closeAll(Job& job) {
  for (Stream& stream : job.streams()) {
    for (const bool sendingEnd : {true, false}) job.close(stream, sendingEnd);
  }
  ensure(job.run(kLongEnough), "a close hangs");
}

}  // namespace nccl_ucx::test::sim
