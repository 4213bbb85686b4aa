#pragma once

#include "base/shared_object.h"
#include "gpu/runtime.h"

// Each is made once and never destroyed, since NCCL's threads may still call while the process exits.
namespace nccl_ucx::gpu {

const Runtime& cudaRuntime();
// The HIP and HSA that `caller` has loaded. A second copy, as from a Python wheel, would not know its memory.
const Runtime& rocmRuntime(const SharedObject& caller);

}  // namespace nccl_ucx::gpu
