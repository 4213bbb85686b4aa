#pragma once

#include <array>

#include "ucx/core/rdma_endpoint.h"
#include "ucx/core/region.h"

namespace nccl_ucx::ucx {

// An endpoint connected to itself. Reading GPU memory through it pushes the NIC's earlier writes ahead.
// Reads are numbered from 1, and complete in order. UCX gets no pointer to whoever asked for one.
class Loopback final : private Endpoint::Observer {
 public:
  Loopback(Interface& interface, RdmaEndpoint::Cancelled& cancelled);

  const std::string& name() const { return interface_.device().name; }

  // Makes a new endpoint if the last has failed or was closed. Throws if that fails.
  void open();
  // Stops the reads under way, whoever asked for them.
  void close();
  // Returns the read's number, or 0 if there is no room now. Needs an open endpoint.
  uint64_t read(uint64_t address, uint64_t key);

  // Whether a read was posted to an endpoint that has since been closed. It may not have completed.
  bool isStale(uint64_t read) const { return read <= lastStale_; }
  bool hasCompleted(uint64_t read) const { return read <= completed_; }
  // A close has given up on its reads, and none has completed since.
  bool isStuck = false;
  // Null unless the endpoint has failed.
  const char* error() const { return error_; }

 private:
  // A whole page, since a forked child does not get the pages that are pinned.
  struct alignas(4096) Page {
    std::array<std::byte, 4096> bytes;
  };

  void onProgress() override {
    ++completed_;
    isStuck = false;
  }
  void onError(Status /*status*/, const char* what) override { error_ = what; }

  Interface& interface_;
  RdmaEndpoint::Cancelled& cancelled_;
  const std::unique_ptr<Page> scratch_ = std::make_unique<Page>();
  const Region region_;
  std::unique_ptr<RdmaEndpoint, proto::EndpointCloser> endpoint_;
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t lastStale_ = 0;
  const char* error_ = nullptr;
};

}  // namespace nccl_ucx::ucx
