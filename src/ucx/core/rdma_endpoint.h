#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ucx/core/uct_endpoint.h"

namespace nccl_ucx::ucx {

// An endpoint of RC, DC or UD. A packet is complete once the peer's NIC has acknowledged it.
class RdmaEndpoint final : public UctEndpoint {
 public:
  // Endpoints that have been closed, and wait for UCX to hand back what they had posted. Destroying one
  // before that would keep its entries of the completion queue, which all endpoints of the interface share.
  using Cancelled = std::vector<std::unique_ptr<RdmaEndpoint>>;

  RdmaEndpoint(Interface& interface, unsigned pathIndex, Observer& observer, Cancelled& cancelled);
  ~RdmaEndpoint() override;

  bool connectWouldWait(const std::string& address) const override {
    return interface_.connectWouldWait(address);
  }
  bool isWritable() override { return !failed_; }
  bool send(Bytes packet) override;
  bool sendTracked(Bytes head, Payload payload) override;
  bool put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) override;
  void close() noexcept override;

  bool isDrained() const { return cancellation_.count == 0; }

 private:
  struct Completion : uct_completion_t {
    RdmaEndpoint* endpoint;
  };

  static void onCompleted(uct_completion_t* completion);

  Cancelled& cancelled_;
  const size_t largestShort_;
  const size_t largestHeader_;
  uint32_t tracked_ = 0;
  uct_completion_t cancellation_{[](uct_completion_t*) {}, 1, UCS_OK};
  // With a put for each, they fill half of RC's send queue; UCX refuses to cancel a full one.
  std::array<Completion, 64> completions_;
};

}  // namespace nccl_ucx::ucx
