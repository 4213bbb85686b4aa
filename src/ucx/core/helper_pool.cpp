#include "ucx/core/helper_pool.h"

#include "base/log.h"

namespace nccl_ucx::ucx {

const Parallelism& HelperPool::parallelism(int port) {
  if (const auto found = parallelism_.find(port); found != parallelism_.end()) return found->second;
  const Device& device = ports_.devices()[port];
  const Parallelism& chosen = parallelism_[port] = parallelismFor(device, settings_);
  if (chosen.paths > 0) {
    log::info("large messages on %s are striped over %u paths, with %u helper threads", device.name.c_str(),
              chosen.paths, chosen.threads);
  }
  return chosen;
}

// The sender chooses how many paths there are, and each side how many threads serve them.
EndpointHandle HelperPool::openEndpoint(const oob::PathName& path, std::chrono::microseconds roundTrip,
                                        Endpoint::Observer& observer) {
  const unsigned threads = path.index == 0 ? 0 : parallelism(path.localPort).threads;
  if (threads == 0) return own_.openEndpoint(path, roundTrip, observer);
  const size_t helper = (path.index - 1U + path.flow) % threads;
  for (; count_ <= helper; ++count_) helpers_[count_] = std::make_unique<HelperThread>(ports_, wakeup_);
  return helpers_[helper]->openEndpoint(path, roundTrip, observer);
}

}  // namespace nccl_ucx::ucx
