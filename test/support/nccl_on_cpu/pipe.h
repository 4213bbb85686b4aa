// The GPU's end of a connection: a ring of slots with head and tail counters. NCCL's proxy works the other.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "layout.h"

namespace nccl_ucx::test {

template <class T>
T load(T& shared) {
  return std::atomic_ref(shared).load(std::memory_order_acquire);
}

template <class T>
void store(T& shared, T value) {
  std::atomic_ref(shared).store(value, std::memory_order_release);
}

inline size_t ceilDivide(size_t value, size_t by) {
  return (value + by - 1) / by;
}

inline size_t roundUp(size_t value, size_t to) {
  return ceilDivide(value, to) * to;
}

// Thrown out of any wait once the communicator is aborted.
struct Aborted {};

struct Channel {
  char* communicator;
  int id;

  const Communicator& info() const { return fieldAt<Communicator>(communicator, 0); }
  char* base() const { return fieldAt<char*>(communicator, layout().channels) + id * layout().channelSize; }
  const ChannelStart& start() const { return fieldAt<ChannelStart>(base(), 0); }
  Connection& forRing(int peer, Direction direction) const { return start().peers[peer][2 * direction]; }
  Connection& forTransfer(int peer, Direction direction) const { return (&forRing(peer, direction))[1]; }

  template <class Condition>
  void waitUntil(Condition ready) const {
    for (int turn = 0; !ready(); ++turn) {
      if (load(*fieldAt<uint32_t*>(communicator, layout().abortFlag)) != 0) throw Aborted{};
      if (turn < 100) {
        std::this_thread::yield();
      } else {
        usleep(20);
      }
    }
  }
};

// Each put or get is one isend or irecv in the proxy, and takes `stride` slots.
class Pipe {
 public:
  Pipe(Channel channel, Connection& connection, Protocol protocol, int stride)
      : channel_(channel), connection_(connection), protocol_(protocol), stride_(stride) {
    if (!connection.slots) fatal("not a network connection: give each rank its own NCCL_HOSTID");
  }

  // Skips to a multiple of `steps`, as the proxy does when a collective begins.
  void align(Direction direction, int steps) {
    connection_.step = roundUp(connection_.step, steps);
    if (direction == kReceive) store(*connection_.head, connection_.step);
  }

  void put(const char* data, size_t bytes) {
    awaitRoom();
    if (protocol_ == kLL) {
      putWords(data, bytes);
      announce(2 * roundUp(bytes, 8));
      connection_.step += stride_;
    } else {
      std::copy_n(data, bytes, payload());
      announce(bytes);
      advance(*connection_.tail);
    }
  }

  void get(char* data, size_t bytes) {
    if (protocol_ == kLL) {
      getWords(data, bytes);
    } else {
      awaitData();
      std::copy_n(payload(), bytes, data);
    }
    advance(*connection_.head);
  }

  // The network reads or writes a registered buffer in place, and only the signals pass here.
  void signal(Direction direction, size_t bytes) {
    if (bytes > 1 << 30) fatal("a registered transfer of more than one step is not modelled");
    if (direction == kSend) {
      int64_t& announced = slotBytes();
      awaitRoom();
      announce(bytes);
      advance(*connection_.tail);
      channel_.waitUntil([&] { return load(announced) == -1; });
    } else {
      announce(0);
      awaitData();
      advance(*connection_.head);
    }
  }

 private:
  size_t slotIndex() const { return connection_.step % kSlots; }
  char* slot() const { return connection_.slots + slotIndex() * layout().slotSize; }
  int64_t& slotBytes() const { return fieldAt<int64_t>(slot(), layout().slotBytes); }
  void announce(size_t bytes) { store(slotBytes(), static_cast<int64_t>(bytes)); }
  void advance(uint64_t& counter) { store(counter, connection_.step += stride_); }

  void awaitRoom() const {
    channel_.waitUntil([&] { return load(*connection_.head) + kSlots >= connection_.step + stride_; });
  }

  void awaitData() const {
    channel_.waitUntil([&] { return load(*connection_.tail) >= connection_.step + stride_; });
  }

  char* payload() const {
    char* buffer = connection_.buffer[protocol_];
    if (protocol_ == kLL) return buffer + slotIndex() * (channel_.info().bufferBytes[kLL] / kSlots);
    const bool placedByProxy = load(fieldAt<int>(slot(), 0)) == 1;  // in a pool that connections share
    if (!placedByProxy) return buffer + slotIndex() * connection_.stepBytes;
    return buffer + (layout().slotBytes == 8 ? fieldAt<int>(slot(), 4) : fieldAt<int64_t>(slot(), 8));
  }

  // LL has no tail: each 8-byte word holds 4 bytes of data and the step's number.
  uint64_t flag() const { return static_cast<uint32_t>(connection_.step + 1); }

  void putWords(const char* data, size_t bytes) {
    for (size_t at = 0; at < roundUp(bytes, 8); at += 4) {
      uint64_t word = flag() << 32;
      if (at < bytes) std::memcpy(&word, data + at, std::min<size_t>(4, bytes - at));
      store(fieldAt<uint64_t>(payload(), 2 * at), word);
    }
  }

  void getWords(char* data, size_t bytes) {
    for (size_t at = 0; at < roundUp(bytes, 8); at += 4) {
      uint64_t word = 0;  // data and flag are read at once, as on a GPU, so that a torn write shows
      channel_.waitUntil([&] { return (word = load(fieldAt<uint64_t>(payload(), 2 * at))) >> 32 == flag(); });
      if (at < bytes) std::memcpy(data + at, &word, std::min<size_t>(4, bytes - at));
    }
  }

  Channel channel_;
  Connection& connection_;
  Protocol protocol_;
  int stride_;
};

}  // namespace nccl_ucx::test
