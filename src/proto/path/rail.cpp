#include "proto/path/rail.h"

namespace nccl_ucx::proto {

Rail::Rail(PathContext& context, std::vector<Link> links, uint8_t home, uint32_t group)
    : context_(context),
      position_{std::move(links), home},
      group_(group),
      isTcp_(local().isTcp()),
      pace_(context, local(), remote(), [this](oob::Width width) { return isOpen(width); }),
      meter_(context.worker.time, context.worker.settings.counters, isTcp_),
      control_(path(oob::PathRole::Control)) {}

void Rail::moveTo(uint8_t link, uint64_t epoch) {
  for (Path& each : paths_) each.fence();
  meter_.dropSample();
  position_.current = link;
  position_.epoch = epoch;
  for (Path& each : paths_) each.reopen(0);
}

oob::PathName Rail::nameOf(uint8_t flow, oob::Width width, unsigned number) const {
  const unsigned threads = std::max<unsigned>(width.helpers, 1);
  const bool isExtra =
      width != pace_.leastWidth() && (width.helpers > 0 || number >= pace_.leastWidth().paths);
  return {local().index,
          remote().index,
          oob::PathRole::BulkOut,
          flow,
          static_cast<uint8_t>(width.helpers > 0 ? 1 + number % threads : 0),
          static_cast<uint8_t>(number / threads),
          group_,
          isExtra};
}

std::vector<Path*> Rail::pathsOf(uint8_t flow, oob::Width width) {
  std::vector<Path*> paths(width.total());
  for (unsigned i = 0; i < paths.size(); ++i) paths[i] = &path(nameOf(flow, width, i));
  return paths;
}

bool Rail::isOpen(oob::Width width) const {
  for (uint8_t flow = 0; flow < oob::kMaxFlows; ++flow) {
    for (unsigned i = 0; flows_[flow].first && i < width.total(); ++i) {
      const auto found = std::ranges::find(paths_, nameOf(flow, width, i), &Path::name);
      if (found == paths_.end() || found->isDispensable()) return false;
    }
  }
  return true;
}

void Rail::openFlow(uint8_t flow) {
  if (flows_[flow].first) return;
  Flow opened{&path(oob::PathRole::BulkOut, flow), pathsOf(flow, pace_.leastWidth()), pace_.leastWidth()};
  control_.open();
  opened.first->open();
  for (Path* each : opened.parallel) each->open();
  flows_[flow] = std::move(opened);
  pace_.startAfresh();
}

const std::vector<Path*>& Rail::parallel(uint8_t flow) {
  Flow& open = flows_[flow];
  if (open.width != pace_.width()) open = {open.first, pathsOf(flow, pace_.width()), pace_.width()};
  return open.parallel;
}

void Rail::widen() try {
  for (uint8_t flow = 0; pace_.wish() && flow < oob::kMaxFlows; ++flow) {
    if (flows_[flow].first) std::ranges::for_each(pathsOf(flow, *pace_.wish()), &Path::open);
  }
} catch (const Error&) {
  // This host cannot spare them.
}

Path& Rail::path(const oob::PathName& name) {
  const auto known = std::ranges::find(paths_, name, &Path::name);
  return known != paths_.end() ? *known : paths_.emplace_back(context_, *this, name);
}

}  // namespace nccl_ucx::proto
