// The GPU's end of a connection: a ring of slots with head and tail counters. NCCL's proxy works the other
// end, or within a host the other GPU does.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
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

// Joins when destroyed.
inline std::jthread spawn(std::function<void()> work) {
  return std::jthread([work = std::move(work)] {
    try {
      work();
    } catch (const Aborted&) {
      return;
    }
  });
}

struct Channel {
  char* communicator;
  int id;

  const Communicator& info() const { return fieldAt<Communicator>(communicator, 0); }
  char* base() const { return fieldAt<char*>(communicator, layout().channels) + id * layout().channelSize; }
  const ChannelStart& start() const { return fieldAt<ChannelStart>(base(), 0); }
  const Tree& tree() const { return fieldAt<Tree>(base(), layout().ringPosition + sizeof(char*)); }
  Connection& forCollective(int peer, Direction direction) const {
    return start().peers[peer][2 * direction];
  }
  Connection& forTransfer(int peer, Direction direction) const {
    return (&forCollective(peer, direction))[1];
  }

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
      : channel_(channel), connection_(connection), protocol_(protocol), stride_(stride) {}

  // Skips to a multiple of `steps`, as the proxy does when a collective begins.
  void align(Direction direction, int steps) {
    connection_.step = roundUp(connection_.step, steps);
    if (direction == kReceive) store(*connection_.head, connection_.step);
  }

  // The network then reads or writes a registered buffer itself, and only the signals pass here.
  void useInPlace(Direction direction) {
    isInPlace_ = true;
    if (direction == kReceive) announce(0);  // lets the proxy post its receives
  }

  bool isInPlace() const { return isInPlace_; }

  void put(const char* data, size_t bytes) {
    awaitRoom();
    if (protocol_ == kLL) {
      putWords(data, bytes);
      announce(2 * roundUp(bytes, 8));
      connection_.step += stride_;
      return;
    }
    if (protocol_ == kLL128) putLines(data, bytes);
    if (protocol_ == kSimple && !isInPlace_) std::copy_n(data, bytes, payload());
    announce(protocol_ == kLL128 ? linesFor(bytes) * kLineBytes : bytes);
    advance(*connection_.tail);
  }

  void get(char* data, size_t bytes) {
    if (protocol_ == kLL) {
      getWords(data, bytes);
    } else if (protocol_ == kLL128) {
      getLines(data, bytes);
    } else {
      awaitData();
      if (!isInPlace_) std::copy_n(payload(), bytes, data);
    }
    advance(*connection_.head);
  }

  // The next kernel may overwrite the buffer.
  void awaitSentInPlace() const {
    if (isInPlace_) channel_.waitUntil([&] { return load(bytesOfStep(connection_.step - stride_)) == -1; });
  }

 private:
  size_t slotIndex() const { return connection_.step % kSlots; }
  char* slotOf(uint64_t step) const { return connection_.slots + step % kSlots * layout().slotSize; }
  int64_t& bytesOfStep(uint64_t step) const { return fieldAt<int64_t>(slotOf(step), layout().slotBytes); }

  void announce(size_t bytes) {
    if (connection_.slots) store(bytesOfStep(connection_.step), static_cast<int64_t>(bytes));
  }

  void advance(uint64_t& counter) { store(counter, connection_.step += stride_); }

  void awaitRoom() const {
    channel_.waitUntil([&] { return load(*connection_.head) + kSlots >= connection_.step + stride_; });
  }

  void awaitData() const {
    channel_.waitUntil([&] { return load(*connection_.tail) >= connection_.step + stride_; });
  }

  char* payload() const {
    char* buffer = connection_.buffer[protocol_];
    if (protocol_ != kSimple) return buffer + slotIndex() * (channel_.info().bufferBytes[protocol_] / kSlots);
    char* slot = connection_.slots ? slotOf(connection_.step) : nullptr;
    const bool placedByProxy = slot && load(fieldAt<int>(slot, 0)) == 1;  // in a pool that connections share
    if (!placedByProxy) return buffer + slotIndex() * connection_.stepBytes;
    return buffer + (layout().slotBytes == 8 ? fieldAt<int>(slot, 4) : fieldAt<int64_t>(slot, 8));
  }

  // LL has no tail: each 8-byte word holds 4 bytes of data and the step's number.
  uint64_t flag() const { return static_cast<uint32_t>(connection_.step + 1); }

  void putWords(const char* data, size_t bytes) {
    char* words = payload();
    for (size_t at = 0; at < roundUp(bytes, 8); at += 4) {
      uint64_t word = flag() << 32;
      if (at < bytes) std::memcpy(&word, data + at, std::min<size_t>(4, bytes - at));
      store(fieldAt<uint64_t>(words, 2 * at), word);
    }
  }

  void getWords(char* data, size_t bytes) {
    char* words = payload();
    for (size_t at = 0; at < roundUp(bytes, 8); at += 4) {
      uint64_t word = 0;  // data and flag are read at once, as on a GPU, so that a torn write shows
      channel_.waitUntil([&] { return (word = load(fieldAt<uint64_t>(words, 2 * at))) >> 32 == flag(); });
      if (at < bytes) std::memcpy(data + at, &word, std::min<size_t>(4, bytes - at));
    }
  }

  // In LL128 the last 8 bytes of each line hold the step's number. A warp moves 16 lines, full or not.
  static constexpr size_t kLineBytes = 128;
  static constexpr size_t kLineData = 120;
  static size_t linesFor(size_t bytes) { return roundUp(ceilDivide(bytes, kLineData), 16); }

  void putLines(const char* data, size_t bytes) {
    char* line = payload();
    for (size_t at = 0; at < linesFor(bytes) * kLineData; at += kLineData, line += kLineBytes) {
      if (at < bytes) std::memcpy(line, data + at, std::min(kLineData, bytes - at));
      store(fieldAt<uint64_t>(line, kLineData), connection_.step + 1);
    }
  }

  // It does not wait for the proxy, so a flag that lands before its data gives a wrong result.
  void getLines(char* data, size_t bytes) {
    char* line = payload();
    for (size_t at = 0; at < linesFor(bytes) * kLineData; at += kLineData, line += kLineBytes) {
      channel_.waitUntil([&] { return load(fieldAt<uint64_t>(line, kLineData)) == connection_.step + 1; });
      if (at < bytes) std::memcpy(data + at, line, std::min(kLineData, bytes - at));
    }
  }

  Channel channel_;
  Connection& connection_;
  Protocol protocol_;
  int stride_;
  bool isInPlace_ = false;
};

}  // namespace nccl_ucx::test
