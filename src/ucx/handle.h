#pragma once

#include <ucp/api/ucp.h>

#include <memory>

namespace nccl_ucx::ucx {

template <auto Destroy>
struct Deleter {
  template <class T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

template <class T, auto Destroy>
using Handle = std::unique_ptr<T, Deleter<Destroy>>;

using ConfigHandle = Handle<ucp_config_t, ucp_config_release>;
using ContextHandle = Handle<ucp_context, ucp_cleanup>;
using WorkerHandle = Handle<ucp_worker, ucp_worker_destroy>;
using RemoteKeyHandle = Handle<ucp_rkey, ucp_rkey_destroy>;

}  // namespace nccl_ucx::ucx
