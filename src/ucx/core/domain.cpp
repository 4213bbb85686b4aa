#include "ucx/core/domain.h"

#include "base/status.h"
#include "ucx/config/library.h"

namespace nccl_ucx::ucx {

Domain::Domain(Device device, const Tuning& tuning)
    : device_(std::move(device)),
      component_(findComponent(device_.component())),
      handle_(openDomain(component_, device_.domain(), tuning)) {
  if (!handle_) throw Error(Status::System, withComplaint("cannot start UCX on " + device_.name));
}

}  // namespace nccl_ucx::ucx
