#include "ucx/core/region.h"

#include <vector>

#include "base/text.h"
#include "gpu/runtime.h"
#include "ucx/config/library.h"
#include "ucx/device/dma_buf.h"

namespace nccl_ucx::ucx {
namespace {

constexpr unsigned kAccess = UCT_MD_MEM_ACCESS_RMA;

uct_mem_h registerByDmaBuf(uct_md_h domain, const MemoryRange& range, int file, uint64_t offset,
                           const std::string& what) {
  uct_mem_h memory = nullptr;
  check(registerDmaBuf(domain, range.address, range.size, kAccess, file, offset, &memory), what);
  return memory;
}

uct_mem_h registerRange(const Domain& domain, const MemoryRange& range, const std::string& what) {
  const Device& device = domain.device();
  if (range.onGpu && range.dmaBuf >= 0 && device.takesDmaBuf) {
    return registerByDmaBuf(domain.get(), range, range.dmaBuf, range.dmaBufOffset, what);
  }
  if (range.onGpu && device.gpu == GpuAccess::DmaBuf) {
    gpu::DmaBuf exported;
    try {
      exported = gpu::runtime().exportDmaBuf(range.address, range.size);
    } catch (const Error& error) {
      throw Error(error.status(), what + ": " + error.what());
    }
    return registerByDmaBuf(domain.get(), range, exported.file.get(), exported.offset, what);
  }
  uct_mem_h memory = nullptr;
  check(uct_md_mem_reg(domain.get(), range.address, range.size, kAccess, &memory),
        what + (range.onGpu ? "" : " (is ulimit -l unlimited?)"));
  return memory;
}

}  // namespace

std::string cannotRegister(const MemoryRange& range, const char* kind, const Device& device) {
  return formatted("cannot register %zu bytes of %s memory at %p on %s", range.size, kind, range.address,
                   device.name.c_str());
}

Region::Region(Domain& domain, const MemoryRange& range) : handle_(nullptr, {domain.get()}) {
  const std::string what = cannotRegister(range, range.onGpu ? "GPU" : "host", domain.device());
  handle_.reset(registerRange(domain, range, what));
  uct_md_attr_t attributes{};
  check(uct_md_query(domain.get(), &attributes), what);
  std::vector<std::byte> packed(attributes.rkey_packed_size);
  check(uct_md_mkey_pack(domain.get(), localKey(), packed.data()), what);
  uct_rkey_bundle_t key{};
  check(uct_rkey_unpack(domain.component(), packed.data(), &key), what);
  remoteKey_ = key.rkey;
  uct_rkey_release(domain.component(), &key);
}

}  // namespace nccl_ucx::ucx
