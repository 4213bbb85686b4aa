#pragma once

#include "base/connection.h"
#include "base/queue.h"
#include "base/slot_pool.h"
#include "ucx/handle.h"
#include "ucx/records.h"

namespace nccl_ucx::ucx {

struct RemoteKey {
  ucp_rkey_h handle;
  uint32_t region;
  uint32_t users;
  RemoteKey* next;
};

// The keys to a receiver's regions, unpacked once each while they are in use.
class RemoteKeys {
 public:
  RemoteKeys() {}  // NOLINT(modernize-use-equals-default): a defaulted one would zero the pool

  // Counts one more user; null if UCX cannot unpack the key.
  RemoteKey* acquire(ucp_ep_h endpoint, uint32_t region, Bytes packed);
  // Destroys the keys that nothing uses. The owner leaves none behind, since they belong to the worker.
  void prune();

 private:
  Queue<RemoteKey> recent_;  // the last used first
  size_t count_ = 0;
  PlainPool<RemoteKey, 2 * kMaxSends + 1> keys_;  // one for each grant and each put
};

}  // namespace nccl_ucx::ucx
