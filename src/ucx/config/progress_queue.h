#pragma once

#include <cstddef>

// A worker begins with an array of callbacks, which the inline uct_worker_progress walks up to a null one.
// Its entries shrank in UCX 1.16, under the same soname.
namespace nccl_ucx::ucx {

// What each entry starts with.
struct ProgressCallback {
  unsigned (*function)(void*);
  void* argument;
};

// As measured on the UCX that is loaded. Throws if its array is not of this kind.
size_t progressEntrySize();

}  // namespace nccl_ucx::ucx
