#include "ucx/core/helper_pool.h"

#include "base/headroom.h"
#include "base/log.h"
#include "ucx/core/tcp_endpoint.h"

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

std::shared_ptr<HelperThread> SpareThreads::get(size_t index) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<HelperThread> thread = threads_[index].lock();
  if (!thread) threads_[index] = thread = std::make_shared<HelperThread>();
  return thread;
}

// Each helper of each communicator listens on a TCP port, and a site's range may have none to spare.
uint8_t HelperPool::spareHelpers(int port) const {
  return ports_.devices()[port].tcpPorts.isAny() && settings_.socketThreads < 0 ? spare_.size() : 0;
}

// The sender chooses how many paths there are, and each side how many threads serve them.
EndpointHandle HelperPool::openEndpoint(const oob::PathName& path, Endpoint::Observer& observer) {
  // The connections that are yet to come need descriptors and ephemeral ports more.
  constexpr size_t kAmpleSockets = 512;
  if (path.isExtra) {
    if (TcpEndpoint::count() > 2 * kAmpleSockets)
      throw Error(Status::System, "this process has many sockets");
    requireDescriptors(kAmpleSockets + TcpEndpoint::countUnconnected(), "cannot add a socket");
  }
  const unsigned asked = width(path.localPort).helpers;
  const unsigned threads = path.helper == 0 ? 0 : asked > 0 ? asked : spareHelpers(path.localPort);
  if (threads == 0) return own_.openEndpoint(path, observer);
  const size_t helper = (path.helper - 1U + (asked > 0 ? path.flow : 0)) % threads;
  for (; count_ <= helper; ++count_) {
    helpers_[count_] = std::make_unique<Helper>(
        asked > 0 ? std::make_shared<HelperThread>() : spare_.get(count_), ports_, landings_, wakeup_);
  }
  return helpers_[helper]->openEndpoint(path, observer);
}

}  // namespace nccl_ucx::ucx
