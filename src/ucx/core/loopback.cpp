#include "ucx/core/loopback.h"

#include "ucx/config/library.h"

namespace nccl_ucx::ucx {

Loopback::Loopback(Interface& interface, RdmaEndpoint::Cancelled& cancelled)
    : interface_(interface),
      cancelled_(cancelled),
      region_(interface.domain(), {scratch_.get(), sizeof(Page), false}) {}

void Loopback::open() try {
  if (endpoint_ && !error_) return;
  const SetupScope scope;
  close();
  endpoint_.reset(new RdmaEndpoint(interface_, interface_.domain().nextPathIndex(false), *this, cancelled_));
  endpoint_->connect(endpoint_->address());
} catch (const Error& error) {
  close();
  throw Error(Status::System,
              "cannot connect " + name() + " to itself, to flush GPU memory: " + error.what());
}

void Loopback::close() {
  endpoint_.reset();
  lastStale_ = completed_ = posted_;
  error_ = nullptr;
}

uint64_t Loopback::read(uint64_t address, uint64_t key) {
  const Payload target{{scratch_->bytes.data(), 1}, region_.keys().local};
  return endpoint_->read(target, address, key) ? ++posted_ : 0;
}

}  // namespace nccl_ucx::ucx
