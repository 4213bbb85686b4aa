#include "ucx/region.h"

#include <bit>

#include "base/status.h"
#include "base/text.h"
#include "ucx/cuda.h"
#include "ucx/library.h"

namespace nccl_ucx::ucx {
namespace {

// UCX can report success after skipping the NIC. A packed key, whose form is fixed by UCX's wire protocol,
// is a map of memory domains, a memory type, and for each domain a length and a key; only a NIC's has bytes.
bool reachedNic(Bytes packedKey) {
  uint64_t domains = 0;
  uint8_t type = 0;
  if (!take(packedKey, domains) || !take(packedKey, type)) return false;
  uint8_t length = 0;
  for (int left = std::popcount(domains); left > 0 && take(packedKey, length); --left) {
    if (length > 0) return true;
  }
  return false;
}

}  // namespace

Region::Region(std::shared_ptr<Context> context, uint32_t number, void* address, size_t size, bool onGpu)
    : context_(std::move(context)),
      number_(number),
      address_(address),
      size_(size),
      onGpu_(onGpu),
      handle_(nullptr, {context_->get()}) {
  const Device& device = context_->device();
  const cuda::MemoryKind kind = onGpu ? cuda::kindOf(address) : cuda::MemoryKind::Host;
  const bool managed = kind == cuda::MemoryKind::Managed;
  const char* kindName = managed ? "managed" : onGpu ? "GPU" : "host";
  const std::string what = formatted("cannot register %zu bytes of %s memory at %p on %s", size, kindName,
                                     address, device.name.c_str());
  if (onGpu && device.gpu == GpuAccess::None) {
    throw Error(Status::InvalidArgument, what + ": the device takes host memory only");
  }
  if (managed)
    throw Error(Status::InvalidArgument, what + ": its pages can move; use ncclMemAlloc or cudaMalloc");

  ucp_mem_map_params_t params{};
  params.field_mask =
      UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  params.address = address;
  params.length = size;
  params.memory_type = onGpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
  ucp_mem_h memory = nullptr;
  check(ucp_mem_map(context_->get(), &params, &memory), what + (onGpu ? "" : " (is ulimit -l unlimited?)"));
  handle_.reset(memory);
  if (!device.rdma || (onGpu && device.gpu == GpuAccess::Staged)) return;

  void* packed = nullptr;
  size_t length = 0;
  check(ucp_rkey_pack(context_->get(), memory, &packed, &length), what);
  const Handle<void, ucp_rkey_buffer_release> owner(packed);
  packedKey_.assign(static_cast<std::byte*>(packed), static_cast<std::byte*>(packed) + length);
  if (device.canPut && (length > kMaxKeySize || !reachedNic(packedKey_))) {
    throw Error(Status::System, what + ": UCX did not register it with the NIC");
  }
}

Region::~Region() {
  context_->forget(address_, size_, onGpu_);
}

}  // namespace nccl_ucx::ucx
