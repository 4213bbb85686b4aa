#include "proto/path/link_meter.h"

#include <algorithm>

#include "proto/path/path.h"

namespace nccl_ucx::proto {
namespace {

constexpr uint64_t kWorthReporting = 10'000;  // microseconds
// A report comes a tick or two after the wait that it explains, and is then set against the next.
constexpr std::chrono::milliseconds kReportLag{300};

}  // namespace

void LinkMeter::startSample(Stripe& stripe) {
  if (stripe.path->state() != Path::State::Open) return;  // that would time the handshake
  sample_ = Sample::Running;
  sampleStart_ = time_.now();
  timed_ = &stripe;
  stripe.wantsAck = isTcp_;
}

void LinkMeter::onTimedReleased(const Stripe& stripe) {
  if (stripe.state != Stripe::State::Taken) return dropSample();
  if (!isTcp_ || stripe.path->writer().log().acknowledged() >= stripe.record) return finishSample();
  timed_ = nullptr;
  awaited_ = stripe.path;
  awaitedRecord_ = stripe.record;
}

void LinkMeter::onAck(const Path& path, uint64_t count) {
  if (&path == awaited_ && count >= awaitedRecord_) finishSample();
}

void LinkMeter::finishSample() {
  const uint64_t time = std::clamp<uint64_t>(microsecondsOf(time_.now() - sampleStart_), 1, UINT32_MAX);
  ackTimes_[totals.ackSamples++ % ackTimes_.size()] = static_cast<uint32_t>(time);
  totals.ackTime += time;
  dropSample();
}

void LinkMeter::dropSample() {
  sample_ = Sample::None;
  timed_ = nullptr;
  awaited_ = nullptr;
}

std::vector<uint32_t> LinkMeter::recentAckTimes() const {
  std::vector<uint32_t> times;
  const uint64_t count = totals.ackSamples;
  for (uint64_t i = count - std::min<uint64_t>(count, ackTimes_.size()); i < count; ++i)
    times.push_back(ackTimes_[i % ackTimes_.size()]);
  return times;
}

// The least of the last three, since the others may have waited behind stripes that are counted too.
Clock::duration LinkMeter::unqueuedAckTime() const {
  const auto back = [&](size_t steps) { return ackTimes_[(totals.ackSamples - steps) % ackTimes_.size()]; };
  return std::chrono::microseconds(std::min({back(1), back(2), back(3)}));
}

// Nothing shows how long a copy stays in a socket's buffer, so each counts for what the timed ones took.
Clock::duration LinkMeter::tickSending(Clock::duration elapsed) {
  if (const uint32_t copied = std::exchange(copied_, 0); isTcp_ && copied > 0) {
    const Clock::duration each = unqueuedAckTime();
    leftInKernel_ = std::max(leftInKernel_, each + std::min((copied - 1) * each, elapsed));
  }
  const Clock::duration sampled = sample_ == Sample::Running ? time_.now() - sampleStart_ : Clock::duration();
  const Clock::duration sending = std::min(std::max({inFlight_.take(), leftInKernel_, sampled}), elapsed);
  leftInKernel_ -= std::min(leftInKernel_, elapsed);
  totals.sendingTime += microsecondsOf(sending);
  if (sample_ == Sample::None) sample_ = Sample::Wanted;
  return sending;
}

Clock::duration LinkMeter::tickReceiving(Clock::duration waited) {
  const Clock::duration explained = std::min(peerSending_, waited);
  peerSending_ = std::min<Clock::duration>(peerSending_ - explained, kReportLag);
  return explained;
}

std::optional<Record> LinkMeter::takeReport() {
  const uint64_t news = std::min<uint64_t>(totals.sendingTime - reportedTime_, UINT32_MAX);
  if (news < kWorthReporting) return std::nullopt;
  reportedTime_ += news;
  return Record{.kind = RecordKind::SendingTime, .value = static_cast<uint32_t>(news)};
}

void LinkMeter::onReport(const Record& report) {
  totals.receivingTime += report.value;
  peerSending_ += std::chrono::microseconds(report.value);
}

}  // namespace nccl_ucx::proto
