#include "codec/kernels.h"

namespace nccl_ucx::codec {

std::vector<const Kernels*> supportedKernels() {
  std::vector<const Kernels*> kernels;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2"))
    kernels.push_back(&kAvx512);
  if (__builtin_cpu_supports("avx2")) kernels.push_back(&kAvx2);
#elif defined(__aarch64__)
  kernels.push_back(&kNeon);
#endif
  kernels.push_back(&kPortable);
  return kernels;
}

}  // namespace nccl_ucx::codec
