#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/connection.h"
#include "ucx/core/uct_worker.h"

namespace nccl_ucx::ucx {

// One `iflush`: a byte of each buffer is read through each port that may have written it. One read would do
// for a single GPU, but a group's buffers may lie on several.
class Flush : public Request {
 public:
  struct Read {
    const std::byte* address;
    uint64_t key;
    int port;
  };

  explicit Flush(Connection* comm) : Request{comm} {}

  void add(const Read& read) { reads_[count_++] = read; }
  // Posts the reads that there is room for.
  void advance(UctWorker& worker);
  bool isUnderWay() const { return completion_.count > 0; }
  bool isOver() const { return !isUnderWay() && (posted_ == count_ || status() != UCS_OK); }
  ucs_status_t status() const { return completion_.status; }
  // Posts no more.
  void cancel() { uct_completion_update_status(&completion_, UCS_ERR_CANCELED); }

 private:
  uct_completion_t completion_{[](uct_completion_t*) {}, 0, UCS_OK};
  uint8_t count_ = 0;
  uint8_t posted_ = 0;
  std::array<Read, kMaxGroupSize * kMaxRails> reads_;
};

}  // namespace nccl_ucx::ucx
