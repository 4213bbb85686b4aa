#include "ucx/p2p/probe.h"

namespace nccl_ucx::ucx::p2p {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestAnswer{350};
// A fresh endpoint finds a link that has returned sooner than the old one's retransmissions would.
constexpr milliseconds kUrgentRetry{700};
constexpr milliseconds kPatientRetry{2000};
constexpr milliseconds kRetryAfterError{200};

// Longer than a jumbo frame where the packets allow, so that a wrong MTU does not pass for a working link.
void sendPing(Rail& rail) {
  static constexpr std::array<std::byte, 10'000> kPadding{};
  const size_t room = std::min(rail.local().sendSegment, rail.remote().receiveSegment) - sizeof(PacketHead);
  const auto size = static_cast<uint32_t>(std::min(room, kPadding.size()));
  rail.control().post({.kind = RecordKind::Ping, .body = size}, Bytes(kPadding).first(size));
}

}  // namespace

void Probe::tick(Clock::time_point now, ControlPlane& control, uint32_t nextEpoch) {
  const Need need = std::exchange(need_, Need::None);
  Path& path = rail_.control();
  const bool isReady = path.state() == Path::State::Open && !path.isWaiting();
  if (need == Need::None) {
    goodSince_.reset();
    pinged_ = false;
    return;
  }
  if (isReady) {
    if (pinged_ && !goodSince_) goodSince_ = now;
    sendPing(rail_);
    pinged_ = true;
    waitingSince_ = now;
    return;
  }
  const bool isBroken = path.state() == Path::State::Broken;
  const milliseconds retry = need == Need::Patient ? kPatientRetry
                             : isBroken            ? kRetryAfterError
                                                   : kUrgentRetry;
  if (isBroken) goodSince_.reset();
  if (now - waitingSince_ < retry) return;
  goodSince_.reset();
  if (!transport_.hasCarrier(rail_.local().index)) return;
  // Offers to a stopped peer would pile up in the control socket.
  if (!control.hasAnsweredSince(std::max(waitingSince_, now - kPatientRetry))) return control.ping(now);
  waitingSince_ = now;
  rail_.moveTo(0, nextEpoch);
  try {
    path.open();
  } catch (const Error&) {
    return;  // this host lacks something now, and may not at the next attempt
  }
  if (!path.hasUnansweredRecords()) sendPing(rail_);
  pinged_ = true;
}

std::optional<Clock::time_point> Probe::goodSince(Clock::time_point now) const {
  return now - waitingSince_ <= kLongestAnswer ? goodSince_ : std::nullopt;
}

}  // namespace nccl_ucx::ucx::p2p
