#pragma once

#include <dlfcn.h>
#include <uct/api/uct.h>

namespace nccl_ucx::ucx {

// As uct_md_mem_reg, for memory that lies at `offset` in a DMA-BUF.
// UCX exports this call from 1.14, but does not install its header. Later releases only add fields.
inline ucs_status_t registerDmaBuf(uct_md_h domain, void* address, size_t size, unsigned flags, int file,
                                   uint64_t offset, uct_mem_h* memory) {
  struct Parameters {
    uint64_t fields;  // a bit for each of the others
    uint64_t flags;
    int file;
    size_t offset;
  };
  using Call = ucs_status_t (*)(uct_md_h, void*, size_t, const Parameters*, uct_mem_h*);
  const auto call = reinterpret_cast<Call>(dlsym(RTLD_DEFAULT, "uct_md_mem_reg_v2"));
  const Parameters parameters{0b111, flags, file, offset};
  return call ? call(domain, address, size, &parameters, memory) : UCS_ERR_UNSUPPORTED;
}

}  // namespace nccl_ucx::ucx
