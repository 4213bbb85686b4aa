#pragma once

#include <utility>

#include "ucx/core/interface.h"

namespace nccl_ucx::ucx {

// What TCP's and RDMA's endpoints have in common: their address, and how they fail.
class UctEndpoint : public Endpoint, private Interface::ErrorHandler {
 public:
  UctEndpoint(const UctEndpoint&) = delete;
  UctEndpoint& operator=(const UctEndpoint&) = delete;
  virtual ~UctEndpoint() = default;

  std::string address() const override { return interface_.addressOf(handle_); }
  void connect(const std::string& address) override {
    interface_.connect(handle_, address, pathIndex_, *this);
  }

 protected:
  UctEndpoint(Interface& interface, unsigned pathIndex, Observer& observer)
      : interface_(interface),
        observer_(&observer),
        pathIndex_(pathIndex),
        handle_(interface.createEndpoint(pathIndex, *this)) {}

  // A failed endpoint may go on taking messages, so the failure is remembered here.
  [[gnu::cold, gnu::noinline]] void onError(ucs_status_t status) final {
    if (std::exchange(failed_, true) || !observer_) return;
    observer_->onError(blameFor(status, interface_.device().rdma), ucs_status_string(status));
  }

  // For what a UCT call has returned.
  bool isTaken(ucs_status_t status) {
    if (!UCS_STATUS_IS_ERR(status)) return true;
    if (status != UCS_ERR_NO_RESOURCE) onError(status);
    return false;
  }

  static uct_iov_t iovOf(const Payload& payload) {
    return {const_cast<std::byte*>(payload.bytes.data()), payload.bytes.size(), payload.key, 0, 1};
  }

  // Completions may still be called back, so a subclass does this while its members live.
  void destroy() { interface_.destroyEndpoint(std::exchange(handle_, nullptr)); }

  Interface& interface_;
  Observer* observer_;  // null once closed
  const unsigned pathIndex_;
  uct_ep_h handle_;
  bool failed_ = false;
};

}  // namespace nccl_ucx::ucx
