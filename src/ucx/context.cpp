#include "ucx/context.h"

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

std::shared_ptr<Region> Context::pin(void* address, size_t size, bool onGpu) {
  if (size == 0 || !(onGpu || device_.rdma)) return nullptr;
  const Range range{address, size, onGpu};
  std::unique_lock lock(mutex_);
  if (const auto found = regions_.find(range); found != regions_.end()) {
    if (std::shared_ptr<Region> region = found->second.lock()) return region;
  }
  auto region = std::make_shared<Region>(shared_from_this(), ++lastRegion_, address, size, onGpu);
  regions_[range] = region;
  return region;
}

void Context::forget(const Range& range) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(range);
  if (found != regions_.end() && found->second.expired()) regions_.erase(found);
}

}  // namespace nccl_ucx::ucx
