#include "proto/path/rail.h"

namespace nccl_ucx::proto {
namespace {

// From here on, the kernel's send buffer limits a socket. UCX refills one only once a third of it is free,
// where NCCL's Socket transport keeps it full, so a connection takes two sockets to keep up.
constexpr std::chrono::milliseconds kLongRoundTrip{2};

}  // namespace

Rail::Rail(PathContext& context, std::vector<Link> links, uint8_t home, uint32_t group)
    : context_(context),
      position_{std::move(links), home},
      group_(group),
      isTcp_(local().isTcp()),
      plan_{local().width, false, 3000},
      meter_(context.worker.time, context.worker.settings.counters, isTcp_),
      control_(path(oob::PathRole::Control)) {
  if (!isTcp_) return;
  plan_.compresses = context.worker.settings.compression == Compression::On;
  if (plan_.width == oob::Width() && context.roundTrip >= kLongRoundTrip) plan_.width.paths = 2;
  // Data that waits in socket buffers falls out of the cache before it is read. 32 round trips' worth keeps a
  // link busy, and is small only between two processes of one host.
  putWindow_ = std::max<size_t>(512 << 10, 32 * context.roundTrip.count() * plan_.bytesPerMicrosecond);
}

void Rail::moveTo(uint8_t link, uint64_t epoch) {
  for (Path& each : paths_) each.fence();
  meter_.dropSample();
  position_.current = link;
  position_.epoch = epoch;
  for (Path& each : paths_) each.reopen(0);
}

void Rail::openFlow(uint8_t flow) {
  Flow opened{&path(oob::PathRole::BulkOut, flow), {}};
  for (unsigned i = 0; i < plan_.width.total(); ++i) {
    const unsigned helpers = plan_.width.helpers;
    opened.parallel.push_back(
        &path(oob::PathRole::BulkOut, flow, helpers > 0 ? 1 + i % helpers : 0, i / std::max(helpers, 1U)));
  }
  control_.open();
  opened.first->open();
  for (Path* each : opened.parallel) each->open();
  flows_[flow] = std::move(opened);
}

Path& Rail::path(oob::PathRole role, uint8_t flow, uint8_t helper, uint8_t index) {
  const oob::PathName name{local().index, remote().index, role, flow, helper, index, group_};
  const auto known = std::ranges::find(paths_, name, &Path::name);
  return known != paths_.end() ? *known : paths_.emplace_back(context_, *this, name);
}

}  // namespace nccl_ucx::proto
