// The private structures that NCCL hands to its kernel, as far as the stand-in reads them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fatal.h"
#include "loaded_nccl.h"

namespace nccl_ucx::test {

// What differs between releases.
struct Layout {
  int version;

  // Byte offsets and sizes, in the order that print-layout gives them.
  int abortFlag;
  int channels;
  int channelSize;
  int ringPosition;
  int slotSize;
  int slotBytes;
  int collectiveSize;
  int collectiveOutput;
  int collectiveShares;

  // Behaviour, which only NCCL's source shows.
  int allReduceRow;      // where all-reduce starts in ncclDevFuncRowToId
  int gatherAlgorithms;  // of all-gather and of reduce-scatter, in that table
  int types;             // likewise
  bool reversedParts;    // a send's parts go to channels in bit-reversed order
  int workConsumed;      // offset of the work FIFO's read counters; 0 if there are none
};

inline const Layout& layout() {
  static constexpr Layout kLayouts[] = {
      {22203, 48, 56, 368, 24, 24, 8, 64, 8, 24, 13, 3, 10, true, 32},
      {22605, 56, 64, 368, 24, 24, 8, 96, 8, 56, 16, 4, 12, true, 40},
      {22703, 48, 56, 368, 24, 24, 8, 96, 8, 56, 16, 4, 12, true, 0},
      {22809, 48, 56, 368, 24, 24, 8, 96, 8, 56, 16, 4, 12, false, 0},
      {22903, 48, 56, 368, 32, 24, 8, 96, 8, 56, 19, 4, 12, false, 0},
      {22907, 48, 56, 368, 32, 24, 8, 96, 8, 56, 19, 4, 12, false, 0},
      {23007, 48, 56, 368, 32, 24, 8, 128, 24, 80, 19, 4, 12, false, 0},
      {23203, 48, 56, 368, 32, 32, 16, 96, 8, 56, 19, 4, 12, false, 0},
      // It has no debug information: this is the last row, with the stride that a debugger shows.
      {23207, 48, 56, 400, 32, 32, 16, 96, 8, 56, 19, 4, 12, false, 0},
  };
  static const int version = ncclVersion();
  for (const Layout& known : kLayouts) {
    if (known.version == version) return known;
  }
  fatal("layout.h has no row for NCCL %d, so it can connect but not move data", version);
}

template <class T>
T& fieldAt(char* base, size_t offset) {
  return *reinterpret_cast<T*>(base + offset);
}

// The shapes below are the same in all those releases.
enum Direction { kSend, kReceive };
enum Protocol { kLL, kLL128, kSimple };
constexpr int kSlots = 8;
constexpr size_t kLargestMessage = 1 << 30;  // of a registered buffer

struct Launch {
  enum Storage : uint8_t { kInArguments, kInFifo };
  char* communicator;
  uint64_t channelMask;
  Storage storage;
  uint32_t fifoMask;
  char* fifo;
};

struct Batch {
  enum Kind { kTransfers, kCollectives };
  uint32_t next : 14;
  uint32_t continues : 1;
  uint32_t kind : 2;
  uint32_t function : 11;
  uint32_t firstOffset;
  uint64_t members;
};

// One send and one receive; the arrays are indexed by Direction.
struct Transfer {
  char* data[2];
  size_t bytes[2];
  int peer[2];
  uint8_t channels;
  uint8_t firstChannel;
  uint8_t parts[2];
  uint8_t chunkCode[2];
  uint8_t flags;

  Protocol protocol(Direction direction) const { return (flags >> direction & 1) != 0 ? kLL : kSimple; }
  bool registered(Direction direction) const { return (flags >> (2 + direction) & 1) != 0; }
};

struct CollectiveStart {
  uint8_t first;  // channel
  uint8_t last;
  uint8_t warps;
  uint8_t flags;
  int root;

  bool isRegistered() const { return (flags & 4) != 0; }  // with the network
  bool isAloneInHost() const { return (flags & 64) != 0; }
};

// How a collective is split over its first, middle and last channels.
struct Shares {
  int64_t elements[3];
  uint64_t chunkGrains;  // 21 bits each
};

struct Connection {
  char* buffer[3];  // by Protocol
  void* unused0[3];
  uint64_t* tail;
  uint64_t* head;
  int flags;
  int unused1;
  int stepBytes;
  void* unused2[2];
  char* slots;  // null within a host
  uint64_t step;
  char unused3[40];

  bool isGpuDirect() const { return (flags & 4) != 0; }
};

struct Communicator {
  int rank;
  int ranks;
  int unused[2];
  int bufferBytes[3];  // by Protocol
};

struct ChannelStart {
  Connection** peers;  // each has two sending connections, then two receiving; the second is for send/recv
  int ringPrevious;
  int ringNext;
  int* ringRanks;  // in the ring's order, from this rank
};

struct Tree {  // -1 stands for none
  int depth;
  int parent;
  int children[3];
};

static_assert(sizeof(Launch) == 32 && sizeof(Batch) == 16 && sizeof(Transfer) == 48);
static_assert(sizeof(Connection) == 152);

}  // namespace nccl_ucx::test
