#pragma once

#include <memory>

namespace nccl_ucx::ucx {

template <auto Destroy>
struct Deleter {
  template <class T>
  void operator()(T* object) const {
    Destroy(object);
  }
};

// One of UCX's objects, with the call that ends it.
template <class T, auto Destroy>
using Owned = std::unique_ptr<T, Deleter<Destroy>>;

}  // namespace nccl_ucx::ucx
