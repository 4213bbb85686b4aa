#pragma once

#include "ucx/worker.h"

namespace nccl_ucx::ucx {

// For a connect request that has been accepted. Throws if the session has ended meanwhile.
ConnectionHandle openSendComm(std::shared_ptr<Worker> worker, const oob::Accept& accept);

}  // namespace nccl_ucx::ucx
