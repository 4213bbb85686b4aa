#include "ucx/core/helper_pool.h"

#include "base/log.h"

namespace nccl_ucx::ucx {

oob::Width HelperPool::width(int port) {
  if (const auto found = widths_.find(port); found != widths_.end()) return found->second;
  const Device& device = ports_.devices()[port];
  const oob::Width chosen = widths_[port] = widthFor(device, settings_);
  if (chosen != oob::Width()) {
    log::info("large messages on %s are striped over %u paths, with %u helper threads", device.name.c_str(),
              chosen.total(), chosen.helpers);
  }
  return chosen;
}

// The sender chooses how many paths there are, and each side how many threads serve them.
EndpointHandle HelperPool::openEndpoint(const oob::PathName& path, Endpoint::Observer& observer) {
  const unsigned threads = path.helper == 0 ? 0 : width(path.localPort).helpers;
  if (threads == 0) return own_.openEndpoint(path, observer);
  const size_t helper = (path.helper - 1U + path.flow) % threads;
  for (; count_ <= helper; ++count_)
    helpers_[count_] = std::make_unique<HelperThread>(ports_, landings_, wakeup_);
  return helpers_[helper]->openEndpoint(path, observer);
}

}  // namespace nccl_ucx::ucx
