#include "ucx/core/flush.h"

namespace nccl_ucx::ucx {

void Flush::advance(UctWorker& worker) {
  for (; posted_ < count_ && status() == UCS_OK; ++posted_) {
    const Read& read = reads_[posted_];
    const ucs_status_t result = worker.loopback(read.port).read(read.address, read.key, completion_);
    if (result == UCS_ERR_NO_RESOURCE) return;
    if (result == UCS_INPROGRESS) ++completion_.count;
    if (UCS_STATUS_IS_ERR(result)) completion_.status = result;
  }
}

}  // namespace nccl_ucx::ucx
