#pragma once

#include <string>

#include "ucx/handle.h"

namespace nccl_ucx::ucx {

// A UCX endpoint. Closing takes progress, so the owner calls `close` and progresses until `isClosed`.
class Endpoint {
 public:
  // Without a handler the endpoint is this worker's own loop, which has no peer to lose.
  Endpoint(ucp_worker_h worker, const std::string& address, ucp_err_handler_t onError,
           const std::string& what);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  // Null once closing.
  ucp_ep_h get() const { return handle_; }

  // Whether a message sent after a put arrives after it: only on a single RC lane.
  bool keepsOrder() const;

  // Cancels whatever is under way. Not for UCX's callbacks.
  void close();
  bool isClosed();

 private:
  ucp_ep_h handle_ = nullptr;
  const bool hasPeer_;
  void* closing_ = nullptr;
};

}  // namespace nccl_ucx::ucx
