#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "support/rccl_on_cpu/layout.h"

namespace nccl_ucx::test {

enum Protocol : uint8_t { kLl, kLl128, kSimple };

struct Aborted {};

// The GPU's end of one direction of one connection: a ring of slots, which RCCL's proxy sends or fills.
class Pipe {
 public:
  struct Route {
    int peer;
    bool sends;
    unsigned index;  // among the connections to that peer
  };

  // A message takes `stride` slots, and an operation starts at a multiple of its square.
  Pipe(View comm, View channel, Route route, Protocol protocol, size_t stride)
      : connection_(channel.follow(
            layout::Channel::kPeers,
            ((2 * route.peer + (route.sends ? 0 : 1)) * kConnectionsEachWay + route.index) * Layout::kSize)),
        abort_(comm.at<volatile uint32_t*>(layout::Comm::kAbortFlag)),
        protocol_(protocol),
        line_(kLines[protocol]),
        stride_(stride),
        slotSize_(comm.at<int>(layout::Comm::kBufferSizes + sizeof(int) * protocol) / kSlots),
        step_(connection_.at<uint64_t>(Layout::kStep)) {
    const size_t alignment = stride * stride;
    step_ = (step_ + alignment - 1) / alignment * alignment;
    if (!route.sends) publish(Layout::kHead);
  }

  size_t capacity() const { return stride_ * slotSize_ / line_.size() * line_.data; }

  void send(const char* data, size_t size) {
    await([&] { return counter(Layout::kHead) + kSlots >= step_ + stride_; });
    const size_t sent = protocol_ == kSimple ? writeWhole(data, size) : writeLines(data, size);
    __atomic_store_n(connection_.at<int*>(Layout::kSizes) + step_ % kSlots, static_cast<int>(sent),
                     __ATOMIC_SEQ_CST);
    step_ += stride_;
    if (protocol_ != kLl) publish(Layout::kTail);
  }

  void receive(char* data, size_t size) {
    if (protocol_ == kSimple) {
      await([&] { return counter(Layout::kTail) >= step_ + stride_; });
      std::memcpy(data, slot(), size);
    } else {
      readLines(data, size);
    }
    step_ += stride_;
    publish(Layout::kHead);
  }

 private:
  using Layout = layout::Connection;

  // LL and LL128 cut a message into lines, each of which ends in the number of the step.
  struct Line {
    size_t data;
    size_t flag;
    size_t size() const { return data + flag; }
  };
  static constexpr Line kLines[] = {{4, 4}, {56, 8}, {1, 0}};
  static constexpr size_t kSlots = 8;
  static constexpr size_t kConnectionsEachWay = 3;

  size_t writeWhole(const char* data, size_t size) const {
    constexpr size_t kDamagedByte = 1000;
    std::memcpy(slot(), data, size);
    if (size > kDamagedByte && std::getenv("RCCL_ON_CPU_CORRUPT")) slot()[kDamagedByte] ^= 1;
    return size;
  }

  size_t writeLines(const char* data, size_t size) const {
    const uint64_t flag = step_ + 1;
    const size_t filled = (size + line_.data - 1) / line_.data;
    const size_t lines = filled + (protocol_ == kLl ? filled % 2 : 0);  // LL's come in pairs
    char* line = slot();
    for (size_t i = 0; i < lines; ++i, line += line_.size()) {
      if (i < filled) std::memcpy(line, data + i * line_.data, std::min(line_.data, size - i * line_.data));
      std::memcpy(line + line_.data, &flag, line_.flag);
    }
    return lines * line_.size();
  }

  // As on a GPU, this trusts a line's flag and does not wait for the proxy.
  void readLines(char* data, size_t size) const {
    const char* line = slot();
    for (size_t done = 0; done < size; done += line_.data, line += line_.size()) {
      const auto* flag = reinterpret_cast<const uint32_t*>(line + line_.data);
      await([&] { return __atomic_load_n(flag, __ATOMIC_ACQUIRE) == static_cast<uint32_t>(step_ + 1); });
      std::memcpy(data + done, line, std::min(line_.data, size - done));
    }
  }

  uint64_t counter(size_t which) const {
    return __atomic_load_n(connection_.at<uint64_t*>(which), __ATOMIC_ACQUIRE);
  }
  void publish(size_t which) { __atomic_store_n(connection_.at<uint64_t*>(which), step_, __ATOMIC_RELEASE); }

  // Send/recv connections share a pool, in which the proxy names the place.
  char* slot() const {
    const volatile int* offsets = connection_.at<int*>(Layout::kOffsets);
    const size_t offset = offsets ? offsets[step_ % kSlots] : step_ % kSlots * slotSize_;
    return connection_.follow(Layout::kBuffers + sizeof(void*) * protocol_, offset).base;
  }

  void await(auto isReady) const {
    while (!isReady()) {
      if (*abort_ != 0) throw Aborted{};
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  const View connection_;
  const volatile uint32_t* const abort_;
  const Protocol protocol_;
  const Line line_;
  const size_t stride_;
  const size_t slotSize_;
  uint64_t& step_;
};

}  // namespace nccl_ucx::test
