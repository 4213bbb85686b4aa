#include "ucx/core/flush.h"

#include "base/log.h"
#include "proto/peer/timers.h"

namespace nccl_ucx::ucx {

Flusher::Flusher(UctWorker& worker, const std::vector<int>& ports, Clock::duration retryTime)
    : worker_(worker), retryTime_(retryTime) {
  for (const int port : ports) {
    Loopback* loopback = loopbacks_.emplace_back(&worker.loopback(port));
    try {
      loopback->open();
    } catch (const Error&) {
      if (retryTime.count() == 0) throw;  // else the port may be down for now, and a flush will try again
    }
  }
}

Flush& Flusher::create(Connection* comm) {
  if (flushes_.full()) throw Error(Status::InvalidUsage, "more than 32 flushes are in flight on one comm");
  return *flushes_.acquire(comm);
}

void Flusher::start(Flush& flush, Flush::Links links) {
  flush.pending_ = links;
  flush.posted_ = {};
  flush.error_ = nullptr;
  advance(flush);
}

bool Flusher::advance(Flush& flush) {
  for (size_t link = 0; link < loopbacks_.size() && !flush.error_; ++link) {
    if (flush.pending_[link]) advance(flush, link);
    flush.failedLink_ = link;
  }
  return flush.error_ || flush.pending_.none();
}

// Connections share a loopback, so another may have closed it. The reads are then made again.
void Flusher::advance(Flush& flush, size_t link) try {
  Loopback& loopback = *loopbacks_[link];
  uint8_t& posted = flush.posted_[link];
  if (posted > 0 && loopback.isStale(flush.lastRead_[link])) posted = 0;
  if (posted == 0) loopback.open();
  for (; posted < flush.count_; ++posted) {
    const uint64_t read = loopback.read(flush.buffers_[posted].address, flush.buffers_[posted].keys[link]);
    if (read == 0) break;
    flush.lastRead_[link] = read;
  }
  flush.pending_[link] = posted < flush.count_ || !loopback.hasCompleted(flush.lastRead_[link]);
  if (flush.pending_[link]) flush.error_ = loopback.error();
} catch (const Error&) {
  flush.error_ = "it cannot connect to itself";
}

bool Flusher::advanceAll() {
  bool over = true;
  flushes_.forEach([&](Flush& flush) { over &= advance(flush); });
  return over;
}

Status Flusher::test(Flush& flush, bool& done) {
  if (flush.pending_.none()) {
    done = true;
    flushes_.release(flush);
    return Status::Ok;
  }
  if ((retryTime_.count() > 0 && !flush.cancelled_ && retry(flush)) || !flush.error_) return Status::Ok;
  log::warn(
      "cannot flush GPU memory through %s: %s; this host's NIC could not read its GPU, so look for errors "
      "of either in dmesg",
      loopbacks_[flush.failedLink_]->name().c_str(), flush.error_);
  return Status::System;
}

// The NIC that carried the data may have died since. Its writes have long landed by the time that this gives
// up on it, so any other NIC will then do. Returns whether there is still hope.
bool Flusher::retry(Flush& flush) {
  constexpr auto kPatience = 2 * proto::kSuspicion;  // a read takes microseconds
  const Clock::time_point now = Clock::now();
  if (flush.attempts_ == 0) flush.firstTest_ = now;
  flush.attempts_ = std::max(flush.attempts_, 1U);
  if (now - flush.firstTest_ >= retryTime_) return false;
  if (now - flush.firstTest_ < flush.attempts_ * kPatience) return true;
  worker_.progressUntilIdle();
  if (advance(flush) && !flush.error_) return true;
  stopReads(flush);
  start(flush, Flush::Links().set(flush.attempts_++ % loopbacks_.size()));
  return true;
}

void Flusher::cancel() {
  if (!advanceAll()) worker_.progressUntilIdle();
  advanceAll();
  flushes_.forEach([&](Flush& flush) {
    if (flush.pending_.none()) return;
    for (size_t link = 0; link < loopbacks_.size(); ++link) loopbacks_[link]->isStuck |= flush.pending_[link];
    stopReads(flush);
    flush.cancelled_ = true;
    if (!flush.error_) flush.error_ = "a read did not complete";
  });
}

void Flusher::stopReads(Flush& flush) {
  for (size_t link = 0; link < loopbacks_.size(); ++link) {
    if (flush.pending_[link] && std::exchange(flush.posted_[link], 0) > 0) loopbacks_[link]->close();
  }
}

}  // namespace nccl_ucx::ucx
