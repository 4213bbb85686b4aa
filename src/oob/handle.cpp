#include "oob/handle.h"

#include <algorithm>

#include "base/text.h"
#include "base/wire.h"

namespace nccl_ucx::oob {
namespace {

using Magic = std::array<char, Handle::kVersionOffset>;
constexpr Magic kHandleMagic = {'n', 'c', 'c', 'l', '-', 'u', 'c', 'x'};

void handleFields(auto& wire, auto& handle) {
  wire(handle.address, handle.spare, handle.secret, handle.key, handle.listener, handle.worker,
       handle.request, handle.hostId);
}

}  // namespace

void encode(const Handle& handle, std::span<std::byte, Handle::kSize> bytes) {
  WireWriter writer;
  writer(kHandleMagic, kWireVersion);
  handleFields(writer, handle);
  std::ranges::fill(bytes, std::byte{});
  std::memcpy(bytes.data(), writer.bytes().data(), writer.bytes().size());
}

Handle decodeHandle(std::span<const std::byte, Handle::kSize> bytes) {
  WireReader reader({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  Magic magic{};
  uint16_t version = 0;
  reader(magic, version);
  if (magic != kHandleMagic) {
    uint64_t start = 0;
    std::memcpy(&start, magic.data(), sizeof start);
    throw Error(Status::InvalidUsage,
                formatted("the peer's handle was not made by nccl-ucx (it starts with %016lx, ours with the "
                          "name nccl-ucx); set the same NCCL_NET and NCCL_NET_PLUGIN on every rank",
                          __builtin_bswap64(start)));
  }
  if (version != kWireVersion) {
    throw Error(Status::InvalidUsage,
                formatted("the peer speaks wire version %u and this nccl-ucx %s speaks wire version %u; "
                          "load the same release of nccl-ucx on every rank",
                          version, NCCL_UCX_VERSION, kWireVersion));
  }
  Handle handle;
  handleFields(reader, handle);
  if (!handle.address.isIp() || !handle.spare.isIp()) {
    throw Error(Status::InvalidArgument, "the peer's handle is damaged; pass all 128 bytes of it unchanged");
  }
  return handle;
}

}  // namespace nccl_ucx::oob
