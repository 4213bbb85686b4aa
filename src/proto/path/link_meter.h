#pragma once

#include <array>

#include "proto/path/stopwatch.h"
#include "proto/path/stripe.h"
#include "telemetry/snapshot.h"

namespace nccl_ucx::proto {

// Counts what one rail carries, and for how long its data is in the network.
//
// One stripe after each tick is timed until it is acknowledged. On RDMA that is the NIC's acknowledgement. On
// TCP a stripe is let go as soon as the kernel has it, so the receiver is asked for one.
class LinkMeter {
 public:
  LinkMeter(const TimeSource& time, bool isOn, bool isTcp)
      : time_(time), isTcp_(isTcp), inFlight_(time, isOn) {}

  void onQueued(Stripe& stripe) {
    inFlight_.hold();
    if (sample_ == Sample::Wanted) startSample(stripe);
  }
  void onReleased(const Stripe& stripe) {
    inFlight_.release();
    if (&stripe == timed_) onTimedReleased(stripe);
    if (stripe.state != Stripe::State::Taken) return;
    totals.sentBytes += stripe.size;
    totals.sentWireBytes += stripe.wireBytes;
    totals.sentMessages += stripe.end == stripe.message->size;
    ++totals.sentStripes;
    copied_ += stripe.kind >= RecordKind::Copy;
  }
  // A message with no stripe is never timed, so none may go while a sample is wanted.
  bool wantsSample() const { return sample_ == Sample::Wanted; }
  void onPutAtOnce() { inFlight_.hold(); }
  void onPutAtOnceEnded(uint32_t size, bool isDelivered) {
    inFlight_.release();
    if (!isDelivered) return;
    totals.sentBytes += size;
    totals.sentWireBytes += size;
    ++totals.sentMessages;
    ++totals.sentStripes;
  }
  void onAck(const Path& path, uint64_t count);
  void onData(const Record& record) {
    totals.receivedWireBytes += record.wireBytes();
    totals.receivedBytes += record.bytes();
    totals.receivedMessages += record.offset + record.bytes() == record.size;
  }
  // For a rail that moves.
  void dropSample();

  // These two return how much of the time since the last tick data was on its way, to the peer and from it.
  Clock::duration tickSending(Clock::duration elapsed);
  Clock::duration tickReceiving(Clock::duration waited);

  // Only the sender can tell a slow network from its own lateness, so it reports its sending time.
  std::optional<Record> takeReport();
  void onReport(const Record& report);

  // Since the last call.
  bool hasSent() { return std::exchange(stripesSeen_, totals.sentStripes) != totals.sentStripes; }
  std::vector<uint32_t> recentAckTimes() const;

  telemetry::Totals totals;

 private:
  enum class Sample : uint8_t { None, Wanted, Running };

  void startSample(Stripe& stripe);
  void onTimedReleased(const Stripe& stripe);
  void finishSample();
  Clock::duration unqueuedAckTime() const;

  const TimeSource& time_;
  const bool isTcp_;
  Stopwatch inFlight_;
  uint32_t copied_ = 0;             // stripes, since the last tick
  Clock::duration leftInKernel_{};  // an estimate, for those of earlier ticks
  uint64_t stripesSeen_ = 0;
  uint64_t reportedTime_ = 0;
  Clock::duration peerSending_{};  // reported, and not yet set against a wait

  Sample sample_ = Sample::None;
  Clock::time_point sampleStart_;
  const Stripe* timed_ = nullptr;  // until it is released
  const Path* awaited_ = nullptr;  // from then on
  uint64_t awaitedRecord_ = 0;
  std::array<uint32_t, 16> ackTimes_{};
};

}  // namespace nccl_ucx::proto
