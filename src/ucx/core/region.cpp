#include "ucx/core/region.h"

#include <vector>

#include "base/text.h"
#include "gpu/runtime.h"
#include "ucx/config/library.h"
#include "ucx/device/dma_buf.h"

namespace nccl_ucx::ucx {
namespace {

constexpr unsigned kAccess = UCT_MD_MEM_ACCESS_RMA;

uct_mem_h registerRange(const Domain& domain, const MemoryRange& range, const std::string& what) {
  const Device& device = domain.device();
  const bool hasDmaBuf = range.dmaBuf >= 0 && device.takesDmaBuf;
  gpu::DmaBuf exported;
  // Peer memory would bypass Data Direct.
  const bool exports =
      range.onGpu && !hasDmaBuf && (device.gpu == GpuAccess::DmaBuf || device.usesDataDirect);
  try {
    if (exports) exported = gpu::runtime().exportDmaBuf(range.address, range.size, device.usesDataDirect);
  } catch (const Error& error) {
    if (device.gpu == GpuAccess::DmaBuf) throw Error(error.status(), what + ": " + error.what());
  }
  uct_mem_h memory = nullptr;
  const int file = hasDmaBuf ? range.dmaBuf : exported.file.get();
  if (range.onGpu && file >= 0) {
    const uint64_t offset = hasDmaBuf ? range.dmaBufOffset : exported.offset;
    check(registerDmaBuf(domain.get(), range.address, range.size, kAccess, file, offset, &memory), what);
  } else {
    check(uct_md_mem_reg(domain.get(), range.address, range.size, kAccess, &memory),
          what + (range.onGpu ? "" : " (is ulimit -l unlimited?)"));
  }
  return memory;
}

}  // namespace

std::string cannotRegister(const MemoryRange& range, const char* kind, const Device& device) {
  return formatted("cannot register %zu bytes of %s memory at %p on %s", range.size, kind, range.address,
                   device.name.c_str());
}

Region::Region(Domain& domain, const MemoryRange& range) : handle_(nullptr, {domain.get()}) {
  const SetupScope scope;
  const std::string what = cannotRegister(range, range.onGpu ? "GPU" : "host", domain.device());
  handle_.reset(registerRange(domain, range, what));
  uct_md_attr_t attributes{};
  check(uct_md_query(domain.get(), &attributes), what);
  std::vector<std::byte> packed(attributes.rkey_packed_size);
  check(uct_md_mkey_pack(domain.get(), handle_.get(), packed.data()), what);
  uct_rkey_bundle_t key{};
  check(uct_rkey_unpack(domain.component(), packed.data(), &key), what);
  keys_ = {handle_.get(), key.rkey};
  uct_rkey_release(domain.component(), &key);
}

}  // namespace nccl_ucx::ucx
