#include "ucx/context.h"

#include <algorithm>

#include "ucx/library.h"
#include "ucx/region.h"

namespace nccl_ucx::ucx {

Context::Context(Device device, Tuning tuning) : device_(std::move(device)), tuning_(std::move(tuning)) {
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP | (device_.canPut ? UCP_FEATURE_RMA : 0);
  params.mt_workers_shared = 1;
  ucp_context_h context = nullptr;
  check(ucp_init(&params, makeConfig(tuning_).get(), &context), "cannot start UCX on " + device_.name);
  handle_.reset(context);
}

std::shared_ptr<Region> Context::pin(const Worker& worker, void* address, size_t size, bool onGpu) {
  if (size == 0 || !(onGpu || device_.rdma)) return nullptr;
  // Closing a DC endpoint does not stop the peer's writes. Only the key's end does, so communicators share
  // none.
  const bool onDc = std::ranges::count(device_.transports, "dc_mlx5") > 0;
  const Range range{address, size, onGpu, onDc ? &worker : nullptr};
  std::unique_lock lock(mutex_);
  if (const auto found = regions_.find(range); found != regions_.end()) {
    if (std::shared_ptr<Region> region = found->second.region.lock()) return region;
  }
  auto region = std::make_shared<Region>(shared_from_this(), ++lastRegion_, address, size, onGpu);
  regions_[range] = {region, region->number()};
  return region;
}

void Context::evict(const Region& region) {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& entry) { return entry.second.number == region.number(); });
}

void Context::forget(void* address, size_t size, bool onGpu) {
  const std::lock_guard lock(mutex_);
  auto entry = regions_.lower_bound({address, size, onGpu, nullptr});
  while (entry != regions_.end() && std::get<0>(entry->first) == address) {
    entry = entry->second.region.expired() ? regions_.erase(entry) : std::next(entry);
  }
}

}  // namespace nccl_ucx::ucx
