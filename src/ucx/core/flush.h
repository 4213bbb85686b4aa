#pragma once

#include <array>
#include <bitset>
#include <span>

#include "base/clock.h"
#include "base/connection.h"
#include "ucx/core/uct_worker.h"

namespace nccl_ucx::ucx {

// One `iflush`: a byte of each buffer is read through each port that may have written it. One read would do
// for a single GPU, but a group's buffers may lie on several.
class Flush : public Request {
 public:
  using Links = std::bitset<kMaxRails>;

  explicit Flush(Connection* comm) : Request{comm} {}

  // `memory.keys` has one for each of the connection's links.
  void add(const std::byte* address, const auto& memory) {
    Buffer& buffer = buffers_[count_++];
    buffer.address = address;
    for (size_t link = 0; link < kMaxRails; ++link) buffer.keys[link] = memory.keys[link].remote;
  }
  // Also to start again, when no read is under way.
  void start(Links links);
  // Posts the reads that there is room for. `ports` has one for each link.
  void advance(UctWorker& worker, std::span<const int> ports);
  Links links() const { return links_; }
  bool isUnderWay() const { return completion_.count > 0; }
  bool isOver() const { return !isUnderWay() && (allPosted_ || status() != UCS_OK); }
  ucs_status_t status() const { return completion_.status; }
  // Posts no more.
  void cancel() { uct_completion_update_status(&completion_, UCS_ERR_CANCELED); }

  // For retries under failover.
  bool mayRetry = true;
  unsigned attempts = 0;
  Clock::time_point firstSeen;

 private:
  struct Buffer {
    const std::byte* address;
    std::array<uint64_t, kMaxRails> keys;
  };

  uct_completion_t completion_{[](uct_completion_t*) {}, 0, UCS_OK};
  Links links_;
  uint8_t count_ = 0;
  uint8_t next_ = 0;  // counts through the buffers for each link
  bool allPosted_ = false;
  std::array<Buffer, kMaxGroupSize> buffers_;
};

}  // namespace nccl_ucx::ucx
