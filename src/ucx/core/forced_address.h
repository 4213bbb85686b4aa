#pragma once

#include "base/scoped.h"
#include "ucx/core/domain.h"

namespace nccl_ucx::ucx {

// UCT is told only the name of a TCP interface, and takes its first address that is not link-local. It has no
// setting for another. So where NCCL's choice differs, a call that libuct makes into libucs is
// redirected. It answers differently only on a thread that holds one of these, so other users of UCX see no
// change.
class ForcedAddress {
 public:
  // Throws if the device needs it, and it cannot be done.
  ForcedAddress(const Domain& domain, const oob::Address& address);

 private:
  const Scoped<const oob::Address*> during_;
};

}  // namespace nccl_ucx::ucx
