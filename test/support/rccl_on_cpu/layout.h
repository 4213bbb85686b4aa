// RCCL's private structures, by the offsets of release 5.4.3 on x86-64, and of no other.
#pragma once

#include "support/cuda_driver/device_memory.h"

namespace nccl_ucx::test {

// Where the pretend GPU reaches a device or host address.
template <class Value>
Value* reach(Value* address) {
  return static_cast<Value*>(bytesAt(reinterpret_cast<uintptr_t>(address)));
}

// A structure that is known only by its offsets.
struct View {
  explicit View(void* address) : base(static_cast<char*>(reach(address))) {}

  template <class Value>
  Value& at(size_t offset) const {
    return *reinterpret_cast<Value*>(base + offset);
  }
  // What lies `skip` bytes behind the target of one of its pointers.
  View follow(size_t pointer, size_t skip) const { return View(at<char*>(pointer) + skip); }

  char* base;
};

namespace layout {

struct Comm {
  static constexpr size_t kRank = 0, kRanks = 4, kBufferSizes = 8, kAbortFlag = 32, kChannels = 40;
};
struct Channel {
  static constexpr size_t kSize = 160, kPeers = 0, kPrevious = 8, kNext = 12, kPlace = 24, kWorksRead = 152;
};
struct Connection {
  static constexpr size_t kSize = 112, kBuffers = 0, kTail = 24, kHead = 32, kSizes = 64, kOffsets = 72;
  static constexpr size_t kStep = 80;
};
struct Work {
  static constexpr size_t kSize = 256, kNextOrAck = 0, kFunction = 4, kFlags = 6, kKind = 7, kItems = 8;
};
struct SendOrReceive {
  static constexpr size_t kSize = 28, kPeerAndConnection = 0, kKind = 4, kBuffer = 8, kBytes = 16,
                          kChunk = 24;
};
struct Collective {
  static constexpr size_t kPart = 2, kParts = 3, kConnection = 4, kInput = 8, kOutput = 16, kCount = 24;
};

}  // namespace layout
}  // namespace nccl_ucx::test
