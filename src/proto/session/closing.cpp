#include "proto/session/closing.h"

namespace nccl_ucx::proto {
namespace {

// A wait that lasts has every peer pinged, so that many which do not answer cost no more time than one.
void advance(RunClock& clock, ProcessContext& process) {
  const Duration before = clock.now();
  clock.advance(process.time.now());
  if (before >= kTick || clock.now() < kTick) return;
  process.peers.watchAll();
  ++process.lastingWaits;
}

bool isWorthWaitingFor(const Session& session, const RunClock& clock) {
  return clock.now() < kGrace && session.peerReport().silence < kGrace - kTick;
}

}  // namespace

Closing::Closing(Engine& engine, Session& session, ConnectionEnd& end)
    : process_(engine.process()), session_(session), end_(end), clock_(process_.time.now()) {
  session.close(end);
  engine.pump();
}

bool Closing::isOver() {
  if (!end_.isMemoryInUse()) return true;
  advance(clock_, process_);
  // A peer that answers only on its control socket cannot confirm either.
  if (isWorthWaitingFor(session_, clock_) && session_.quietFor() < kGrace - kTick) return false;
  session_.fail(
      {Status::Remote, "this rank aborted its transfers, and the peer did not confirm the abort in time"});
  return !end_.isMemoryInUse();
}

Lingering::Lingering(Engine& engine, By who)
    : engine_(engine), who_(who), clock_(engine.process().time.now()) {
  // To exit with requests pending is to abort them, and their buffers may be gone.
  if (engine.hasRequests()) engine.process().isTroubled = true;
  engine.forEachOwing([](Session& session) { session.hurry(); });
  engine.pump();
}

bool Lingering::isOver() {
  if (engine_.process().isTroubled) return true;
  advance(clock_, engine_.process());
  bool waits = false;
  engine_.forEachOwing([&](const Session& session) {
    using enum PeerMonitor::State;
    const PeerMonitor::State state = session.peerReport().state;
    waits |= who_ == By::LastClose ? isWorthWaitingFor(session, clock_) : state != Silent && state != Gone;
  });
  return !waits;
}

}  // namespace nccl_ucx::proto
