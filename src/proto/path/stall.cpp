#include "proto/path/stall.h"

#include "proto/path/path.h"

namespace nccl_ucx::proto {

void Stall::update(const Path& path, Duration step, bool runs, bool blames) {
  const auto changes = [](uint64_t& last, uint64_t value) { return std::exchange(last, value) != value; };
  const bool waits = path.isWaiting();
  const bool delivered = changes(acknowledged_, path.writer().log().acknowledged());
  const bool stalls = !changes(progress_, path.progress()) && waits;
  const bool changed = changes(stage_, uint64_t{path.id()} << 8 | static_cast<uint8_t>(path.state()));

  idle = waits || delivered ? Duration() : idle + step;
  invested = waits && !delivered ? invested + (quiet < kGrace ? step : Duration()) : Duration();
  if (delivered || !waits) retries = 0;
  smallOnesPass = stalls && (smallOnesPass || (changed && path.state() == Path::State::Open));
  quiet = stalls ? quiet + step : Duration();
  blamed = stalls ? blamed + (blames ? step : Duration()) : Duration();
  untried = stalls && runs && !changed ? untried + step : Duration();
  if (!stalls || changed) question.reset();
}

}  // namespace nccl_ucx::proto
