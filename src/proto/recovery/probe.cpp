#include "proto/recovery/probe.h"

namespace nccl_ucx::proto {

// Longer than a jumbo frame where the packets allow, so that a wrong MTU does not pass for a working link.
// But on RC, a packet of several frames that a failing link cuts off would block the shared receive queue.
void Probe::ping() {
  static constexpr std::array<std::byte, 10'000> kPadding{};
  Path& path = rail_.control();
  const size_t most = rail_.local().isDirect() ? oob::kSmallestSegment - sizeof(PacketHead) : kPadding.size();
  const uint32_t size = std::min<uint32_t>(path.writer().room(), most);
  path.post({.kind = RecordKind::Ping, .wantsAck = true, .body = size}, Bytes(kPadding).first(size));
  if (!firstPing_) firstPing_ = path.writer().log().posted();
}

void Probe::tick(Duration step, const PeerMonitor::Report& peer) {
  const Need need = std::exchange(need_, Need::None);
  Path& path = rail_.control();
  const RecordLog& log = path.writer().log();
  path.stall.update(path, step, peer.isResponsive(), false);
  if (need == Need::None) firstPing_.reset();
  const bool isGood = firstPing_ && log.acknowledged() >= *firstPing_ && path.state() == Path::State::Open &&
                      path.stall.quiet < peer.patience.suspicion();
  goodFor_ = isGood ? goodFor_ + step : Duration();
  if (need == Need::None) return;
  if (log.acknowledged() == log.posted()) ping();

  // A new endpoint finds a link that has returned sooner than the old one's retransmissions would.
  const Duration grace = peer.patience.grace();
  const Duration retry = need == Need::Patient                 ? grace
                         : path.state() == Path::State::Broken ? Duration(kTick)
                                                               : grace / 2;
  if (path.state() != Path::State::Unused && path.stall.untried < retry) return;
  if (!path.context().worker.transport.hasCarrier(rail_.local().index)) return;
  try {
    path.state() == Path::State::Unused ? path.open() : path.retry();
  } catch (const Error&) {
    // This host lacks something now, and may not at the next tick.
  }
}

}  // namespace nccl_ucx::proto
