#include "ucx/core/region.h"

#include <dlfcn.h>

#include <vector>

#include "base/text.h"
#include "gpu/cuda.h"
#include "ucx/config/library.h"

namespace nccl_ucx::ucx {
namespace {

constexpr unsigned kAccess = UCT_MD_MEM_ACCESS_RMA;

// UCX exports this call from 1.14, but does not install its header. Later releases only add fields.
uct_mem_h registerDmaBuf(uct_md_h domain, const MemoryRange& range, int file, uint64_t offset,
                         const std::string& what) {
  struct Parameters {
    uint64_t fields;  // a bit for each of the others
    uint64_t flags;
    int file;
    size_t offset;
  };
  using Call = ucs_status_t (*)(uct_md_h, void*, size_t, const Parameters*, uct_mem_h*);
  const auto call = reinterpret_cast<Call>(dlsym(RTLD_DEFAULT, "uct_md_mem_reg_v2"));
  if (!call) throw Error(Status::System, what + ": this UCX takes no DMA-BUF");
  const Parameters parameters{0b111, kAccess, file, offset};
  uct_mem_h memory = nullptr;
  check(call(domain, range.address, range.size, &parameters, &memory), what);
  return memory;
}

uct_mem_h registerRange(const Domain& domain, const MemoryRange& range, const std::string& what) {
  const Device& device = domain.device();
  if (range.onGpu && range.dmaBuf >= 0 && device.takesDmaBuf) {
    return registerDmaBuf(domain.get(), range, range.dmaBuf, range.dmaBufOffset, what);
  }
  if (range.onGpu && device.gpu == GpuAccess::DmaBuf) {
    gpu::DmaBuf exported;
    try {
      exported = gpu::exportDmaBuf(range.address, range.size);
    } catch (const Error& error) {
      throw Error(error.status(), what + ": " + error.what());
    }
    return registerDmaBuf(domain.get(), range, exported.file.get(), exported.offset, what);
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
