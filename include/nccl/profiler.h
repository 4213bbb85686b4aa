#pragma once

#include "nccl/common.h"

// What a net plugin passes to ncclProfilerCallback_t, from v10. NCCL hands the id and the data on to its
// profiler plugin unread, and profilers know these two layouts.

namespace nccl_abi::profiler {

// NCCL 2.26 takes every action but the first for a stop.
inline constexpr int kStart = 0;
inline constexpr int kStop = 1;
inline constexpr int kUpdateAndStop = 3;

// An id holds the kind of network above a 16-bit version of the layout.
inline constexpr int64_t kIbId = 1 << 16 | 1;
inline constexpr int64_t kSocketId = 2 << 16 | 1;

struct IbEvent {
  uint8_t type = 1;
  alignas(8) int device;
  uint64_t workRequest;
  int opcode;
  int queuePair;
  size_t length;
};
NCCL_ABI_SIZE(IbEvent, 40);
NCCL_ABI_OFFSET(IbEvent, device, 8);
NCCL_ABI_OFFSET(IbEvent, workRequest, 16);
NCCL_ABI_OFFSET(IbEvent, opcode, 24);
NCCL_ABI_OFFSET(IbEvent, queuePair, 28);
NCCL_ABI_OFFSET(IbEvent, length, 32);

// As verbs number them.
inline constexpr int kIbWrite = 0;
inline constexpr int kIbReceive = 128;

struct SocketEvent {
  uint8_t type = 1;
  alignas(8) int descriptor;
  int operation;
  size_t length;
};
NCCL_ABI_SIZE(SocketEvent, 24);
NCCL_ABI_OFFSET(SocketEvent, descriptor, 8);
NCCL_ABI_OFFSET(SocketEvent, operation, 12);
NCCL_ABI_OFFSET(SocketEvent, length, 16);

inline constexpr int kSocketSend = 0;
inline constexpr int kSocketReceive = 1;

}  // namespace nccl_abi::profiler
