#include "proto/path/pace.h"

#include "base/log.h"

namespace nccl_ucx::proto {
namespace {

// From here on, the kernel's send buffer limits a socket. UCX refills one only once a third of it is free,
// where NCCL's Socket transport keeps it full, so a connection takes two sockets to keep up.
constexpr std::chrono::milliseconds kLongRoundTrip{2};
constexpr std::chrono::milliseconds kShortestSample{4};
constexpr uint8_t kMostSockets = 8;
// Up to this speed in Mbit/s, one core codes faster than the link carries.
constexpr uint32_t kSlowLink = 25'000;

oob::Width leastWidthOf(const PathContext& context, const oob::PortInfo& local) {
  const bool isFar = local.isTcp() && local.width == oob::Width() && context.roundTrip >= kLongRoundTrip;
  return isFar ? oob::Width{0, 2} : local.width;
}

Controller::Limits limitsOf(const PathContext& context, const oob::PortInfo& local) {
  const Settings& settings = context.worker.settings;
  const uint8_t sockets = leastWidthOf(context, local).paths;
  Controller::Limits limits{{local.isTcp() && settings.compression == Compression::On, sockets, 0},
                            {local.isTcp() && settings.compression != Compression::Off, sockets, 0}};
  // Loopback has no wire to save, so a trial could only cost.
  if (local.address.isLoopback()) limits.most.compresses = limits.least.compresses;
  if (!local.isTcp() || local.width != oob::Width() || settings.socketThreads >= 0 ||
      settings.socketsPerThread >= 0)
    return limits;
  if (!local.address.isLoopback()) limits.most.sockets = kMostSockets;
  limits.most.helpers = context.worker.transport.spareHelpers(local.index);
  return limits;
}

}  // namespace

Pace::Pace(PathContext& context, const oob::PortInfo& local, const oob::PortInfo& remote, IsOpen isOpen)
    : context_(context),
      isOpen_(std::move(isOpen)),
      isLoopback_(local.address.isLoopback()),
      leastWidth_(leastWidthOf(context, local)),
      limits_(limitsOf(context, local)),
      controller_({std::min(local.speed, remote.speed) > kSlowLink ? limits_.least.compresses
                                                                   : limits_.most.compresses,
                   limits_.least.sockets, 0},
                  limits_),
      nominal_(std::min(local.speed, remote.speed) / 8),
      putWindow_(local.isTcp() ? leastWindow() : SIZE_MAX) {}

void Pace::startAfresh() {
  controller_ = {{controller_.kept().compresses, limits_.least.sockets, 0}, limits_};
  width_ = leastWidth_;
  wish_.reset();
}

oob::Width Pace::widthOf(const Controller::Choice& choice) const {
  if (choice.sockets == limits_.least.sockets && choice.helpers == 0) return leastWidth_;
  return {choice.helpers,
          static_cast<uint8_t>(std::max(1, choice.sockets / std::max<int>(choice.helpers, 1)))};
}

void Pace::onTaken(uint32_t bytes) {
  if (backlog_ == 0) since_ = context_.worker.time.now();
  largestBacklog_ = std::max(largestBacklog_, backlog_ += bytes);
}

void Pace::onDelivered(uint32_t bytes, uint32_t wireBytes) {
  const Clock::time_point now = context_.worker.time.now();
  backlog_ -= bytes;
  sample_.time += now - std::exchange(since_, now);
  sample_.bytes += bytes;
  sample_.wireBytes += wireBytes;
  // On a slow link the first sample is cut short, since one flow may be capped.
  const bool isBrief = isSettling_ || (controller_.rate() == 0 && sample_.time >= kTick / 2);
  const uint64_t backlogs = isBrief ? 1 : sample_.time >= kTick ? 2 : 4;
  const Duration shortest =
      isSettling_ ? Duration() : std::max<Duration>(kShortestSample, 4 * context_.roundTrip);
  const bool ends = sample_.bytes >= backlogs * largestBacklog_ && sample_.time >= shortest;
  if (!ends && !(wish_ && isOpen_(*wish_))) return;

  const Controller::Choice before = controller_.choice();
  if (ends && !isSettling_) learn();
  wish_.reset();
  controller_.explore([&](const Controller::Choice& choice) {
    if (isOpen_(widthOf(choice))) return true;
    if (!wish_) wish_ = widthOf(choice);
    return false;
  });
  width_ = widthOf(controller_.choice());
  isSettling_ = controller_.choice() != before;
  sample_ = {};
  largestBacklog_ = backlog_;
  wantsLook_ = limits_.most.compresses;
}

// Data that waits in socket buffers falls out of the cache before it is read, which matters on one host. On a
// network an acknowledgement may queue behind the peer's data.
void Pace::learn() {
  const Controller::Choice kept = controller_.kept();
  sample_.roundTrip = context_.roundTrip;
  controller_.onSample(sample_);
  const auto measured = static_cast<uint32_t>(std::min(controller_.rate() / 1e6, 1e6));
  // On a long round trip the rate shows how much was in flight, and not what the link could carry.
  bytesPerMicrosecond_ = std::max<size_t>(measured, context_.roundTrip >= kLongRoundTrip ? nominal_ : 0);
  const auto time = std::max<std::chrono::microseconds>(
      32 * context_.roundTrip, isLoopback_ ? std::chrono::milliseconds() : kShortestSample);
  putWindow_ = std::max<size_t>(leastWindow(), time.count() * measured);
  if (controller_.kept() == kept) return;
  const oob::Width width = widthOf(controller_.kept());
  log::detail("large messages now take %u sockets and %u helper threads, %s, at %u MB/s", width.total(),
              width.helpers, controller_.kept().compresses ? "compressed" : "uncompressed", measured);
}

}  // namespace nccl_ucx::proto
