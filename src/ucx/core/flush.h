#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <vector>

#include "base/clock.h"
#include "base/connection.h"
#include "base/slot_pool.h"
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
    buffer.address = reinterpret_cast<uintptr_t>(address);
    for (size_t link = 0; link < kMaxRails; ++link) buffer.keys[link] = memory.keys[link].remote;
  }

 private:
  friend class Flusher;

  struct Buffer {
    uint64_t address;
    std::array<uint64_t, kMaxRails> keys;
  };

  Links pending_;
  uint8_t count_ = 0;
  bool cancelled_ = false;
  unsigned attempts_ = 0;
  const char* error_ = nullptr;
  size_t failedLink_ = 0;
  Clock::time_point firstTest_;
  std::array<uint8_t, kMaxRails> posted_;
  std::array<uint64_t, kMaxRails> lastRead_;  // where `posted_` is not 0
  std::array<Buffer, kMaxGroupSize> buffers_;
};

// The flushes of one connection. They need no peer, so they outlive one that closes as soon as it has sent.
// The caller holds the worker's lock, and progresses it.
class Flusher {
 public:
  // `ports` has one for each link. Under failover, a flush tries them in turn for `retryTime`; else that is
  // zero, and this throws if a port cannot read.
  Flusher(UctWorker& worker, const std::vector<int>& ports, Clock::duration retryTime);

  bool holds(const Request& request) const { return flushes_.holds(&request); }
  // Throws if too many are in flight.
  Flush& create(Connection* comm);
  void start(Flush& flush, Flush::Links links);
  // Posts the reads that there is room for. True if there is nothing to wait for.
  bool advance(Flush& flush);
  bool advanceAll();
  bool isStuck() const { return std::ranges::any_of(loopbacks_, &Loopback::isStuck); }
  // As Connection::test, after `advance`.
  Status test(Flush& flush, bool& done);
  // Fails the flushes that have not completed. None reads its buffers afterwards.
  void cancel();

 private:
  void advance(Flush& flush, size_t link);
  bool retry(Flush& flush);
  void stopReads(Flush& flush);

  UctWorker& worker_;
  const Clock::duration retryTime_;
  std::vector<Loopback*> loopbacks_;  // for each link
  SlotPool<Flush, kMaxReceives> flushes_;
};

}  // namespace nccl_ucx::ucx
