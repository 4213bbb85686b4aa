#include "ucx/core/loopback.h"

namespace nccl_ucx::ucx {

Loopback::Loopback(Interface& interface)
    : interface_(interface), region_(interface.domain(), {scratch_.get(), sizeof(Page), false}) {
  try {
    const unsigned pathIndex = interface.domain().nextPathIndex(false);
    endpoint_ = interface.createEndpoint(pathIndex, *this);
    interface.connect(endpoint_, interface.addressOf(endpoint_), pathIndex, *this);
  } catch (const Error& error) {
    interface.destroyEndpoint(endpoint_);
    throw Error(Status::System, "cannot connect " + interface.device().name +
                                    " to itself, to flush GPU memory: " + error.what());
  }
}

Loopback::~Loopback() {
  interface_.destroyEndpoint(endpoint_);
}

ucs_status_t Loopback::read(const std::byte* address, uint64_t key, uct_completion_t& completion) {
  const uct_iov_t target{scratch_.get(), 1, region_.localKey(), 0, 1};
  return uct_ep_get_zcopy(endpoint_, &target, 1, reinterpret_cast<uintptr_t>(address), key, &completion);
}

}  // namespace nccl_ucx::ucx
