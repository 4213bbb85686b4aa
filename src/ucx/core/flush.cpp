#include "ucx/core/flush.h"

namespace nccl_ucx::ucx {

void Flush::start(Links links) {
  links_ = links;
  next_ = 0;
  allPosted_ = false;
  completion_.status = UCS_OK;
}

void Flush::advance(UctWorker& worker, std::span<const int> ports) try {
  for (; next_ < count_ * ports.size() && status() == UCS_OK; ++next_) {
    const size_t link = next_ / count_;
    if (!links_.test(link)) continue;
    const Buffer& buffer = buffers_[next_ % count_];
    const ucs_status_t result =
        worker.loopback(ports[link]).read(buffer.address, buffer.keys[link], completion_);
    if (result == UCS_ERR_NO_RESOURCE) return;
    if (result == UCS_INPROGRESS) ++completion_.count;
    if (UCS_STATUS_IS_ERR(result)) completion_.status = result;
  }
  allPosted_ = true;
} catch (const Error&) {
  // A loopback that had failed could not be made again.
  completion_.status = UCS_ERR_UNREACHABLE;
}

}  // namespace nccl_ucx::ucx
