#pragma once

#include <array>
#include <atomic>

#include "ucx/core/uct_endpoint.h"

namespace nccl_ucx::ucx {

// One socket. UCX takes one operation at a time, and keeps whatever the kernel has no room for.
//
// A packet is complete once the kernel has it and every put before it has been acknowledged. An
// acknowledgement that came after this process had exited would make the kernel reset the socket, and drop
// what it still holds.
class TcpEndpoint final : public UctEndpoint {
 public:
  TcpEndpoint(Interface& interface, Observer& observer);
  ~TcpEndpoint() override;

  static size_t count() { return all_; }
  // How many of this process's may still need a descriptor. UCX takes one only when it connects or accepts.
  static size_t countUnconnected() { return unconnected_; }

  std::string address() const override;
  void connect(const std::string& address) override;
  bool isWritable() override;
  bool send(Bytes head, Bytes body, uint64_t mark) override;
  bool put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) override;
  void acknowledgeSegments() override;
  uint64_t bytesReceived() const override;
  telemetry::TcpCounts takeCounts() override;
  void close() noexcept override { delete this; }

 private:
  struct Waiter : uct_pending_req_t {
    TcpEndpoint* endpoint;
  };

  struct Put : uct_completion_t {
    TcpEndpoint* endpoint;
    uint64_t markBefore;
  };

  static ucs_status_t onWritable(uct_pending_req_t* waiter);
  static void onPutAcknowledged(uct_completion_t* put);

  bool wasWritten(ucs_status_t status);
  void updateCompleted();

  static inline std::atomic<size_t> all_ = 0;
  static inline std::atomic<size_t> unconnected_ = 0;

  Pass pass_;
  telemetry::TcpCounts counted_;
  bool hasSocket_ = false;
  Waiter waiter_{};
  bool blocked_ = false;
  uint64_t written_ = 0;  // these two are marks
  uint64_t inKernel_ = 0;
  uint32_t putsPosted_ = 0;
  uint32_t putsAcknowledged_ = 0;
  std::array<Put, 32> puts_;
};

}  // namespace nccl_ucx::ucx
