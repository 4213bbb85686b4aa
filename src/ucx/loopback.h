#pragma once

#include "ucx/endpoint.h"
#include "ucx/region.h"

namespace nccl_ucx::ucx {

class Worker;
struct Scratch;

// Reads this process's GPU memory through its own NIC, which pushes the NIC's earlier writes ahead of it.
class Loopback {
 public:
  explicit Loopback(Worker& worker);

  Endpoint& endpoint() { return endpoint_; }
  RemoteKeyHandle keyFor(const Region& region);
  // Returns as ucp_get_nbx does.
  void* read(const std::byte* address, ucp_rkey_h key, ucp_send_nbx_callback_t callback, void* argument);

 private:
  const Scratch& scratch_;
  Endpoint endpoint_;
};

}  // namespace nccl_ucx::ucx
