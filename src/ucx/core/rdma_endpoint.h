#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ucx/core/uct_endpoint.h"

namespace nccl_ucx::ucx {

// An endpoint of RC, DC or UD. A packet is complete once the peer's NIC has acknowledged it.
class RdmaEndpoint final : public UctEndpoint {
 public:
  // Endpoints that have been closed, and wait for UCX to hand back what they had posted. On mlx5, destroying
  // one before that crashes the progress call that meets its next completion.
  using Cancelled = std::vector<std::unique_ptr<RdmaEndpoint>>;

  RdmaEndpoint(Interface& interface, unsigned pathIndex, Observer& observer, Cancelled& cancelled);
  ~RdmaEndpoint() override;

  bool connectWouldWait(const std::string& address) const override {
    return interface_.connectWouldWait(address);
  }
  bool isWritable() override { return !failed_ && !waiting_; }
  bool send(Bytes head, Bytes body, uint64_t mark) override;
  bool put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) override;
  int putAndSend(const Payload& payload, uint64_t address, uint64_t remoteKey,
                 const proto::PacketHead& packet, uint64_t mark) override;
  bool putCopy(Bytes bytes, uint64_t address, uint64_t remoteKey) override;
  // Reads remote memory into `target`. The observer is told once for each read.
  bool read(Payload target, uint64_t address, uint64_t remoteKey);
  void close() noexcept override;

  // Whether a closed endpoint may be destroyed. Asks again for a cancel that UCX had no room for.
  bool drain();

 private:
  struct Completion : uct_completion_t {
    RdmaEndpoint* endpoint;
    uint64_t mark;
  };

  struct Waiter : uct_pending_req_t {
    RdmaEndpoint* endpoint;
  };

  static void onCompleted(uct_completion_t* completion);
  static ucs_status_t onTurn(uct_pending_req_t* waiter);

  // For what a UCT call has returned. Make none unless `isWritable`.
  bool isPosted(ucs_status_t status) { return !UCS_STATUS_IS_ERR(status) || onRefused(status); }
  [[gnu::noinline]] bool onRefused(ucs_status_t status);
  [[gnu::noinline]] bool sendCopy(Bytes head, Bytes body, uint64_t mark);
  // Calls post(completion), which returns as UCT's zero-copy calls do.
  bool track(uint64_t mark, auto post);

  Cancelled& cancelled_;
  const size_t largestTracked_;
  const size_t largestShortPut_;
  const bool isDc_;
  bool waiting_ = false;
  Waiter waiter_{{onTurn, {}}, this};
  uint32_t tracked_ = 0;
  uint32_t finished_ = 0;
  ucs_status_t cancelStatus_ = UCS_ERR_NO_RESOURCE;
  uct_completion_t cancellation_{[](uct_completion_t*) {}, 1, UCS_OK};
  // With a put for each, they fill half of RC's send queue; UCX refuses to cancel a full one.
  std::array<Completion, 64> completions_;
};

}  // namespace nccl_ucx::ucx
