#include "ucx/remote_keys.h"

#include <algorithm>

#include "ucx/region.h"

namespace nccl_ucx::ucx {
namespace {

constexpr size_t kKeysKept = 32;

}  // namespace

RemoteKey* RemoteKeys::acquire(ucp_ep_h endpoint, uint32_t region, Bytes packed) {
  RemoteKey* key = recent_.extract([&](const RemoteKey& known) { return known.region == region; });
  if (!key) {
    if (count_ >= kKeysKept) prune();
    if (keys_.full() || packed.empty() || packed.size() > Region::kMaxKeySize) return nullptr;
    std::array<std::byte, 2 * Region::kMaxKeySize> padded{};  // UCX takes no length
    copyBytes(packed, padded.data());
    ucp_rkey_h handle = nullptr;
    if (ucp_ep_rkey_unpack(endpoint, padded.data(), &handle) != UCS_OK) return nullptr;
    key = keys_.acquire(handle, region, 0U, nullptr);
    ++count_;
  }
  ++key->users;
  recent_.pushFront(*key);
  return key;
}

void RemoteKeys::prune() {
  while (RemoteKey* key = recent_.extract([](const RemoteKey& known) { return known.users == 0; })) {
    ucp_rkey_destroy(key->handle);
    keys_.release(*key);
    --count_;
  }
}

}  // namespace nccl_ucx::ucx
