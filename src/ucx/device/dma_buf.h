#pragma once

#include <uct/api/uct.h>

// UCX exports this call from 1.14, but does not install its header. It is an import, and not looked up by
// name, since the wheel renames the symbols of its UCX. NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] ucs_status_t uct_md_mem_reg_v2(uct_md_h, void*, size_t, const void*, uct_mem_h*);

namespace nccl_ucx::ucx {

// As uct_md_mem_reg, for memory that lies at `offset` in a DMA-BUF.
// Later releases of UCX only add fields.
inline ucs_status_t registerDmaBuf(uct_md_h domain, void* address, size_t size, unsigned flags, int file,
                                   uint64_t offset, uct_mem_h* memory) {
  struct Parameters {
    uint64_t fields;  // a bit for each of the others
    uint64_t flags;
    int file;
    size_t offset;
  };
  const Parameters parameters{0b111, flags, file, offset};
  return uct_md_mem_reg_v2 ? uct_md_mem_reg_v2(domain, address, size, &parameters, memory)
                           : UCS_ERR_UNSUPPORTED;
}

}  // namespace nccl_ucx::ucx
