#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "job_buffer.h"

namespace nccl_ucx::test {

// Operations on a communicator that check every element of their results.
class CheckedCommunicator {
 public:
  CheckedCommunicator(nccl::Comm comm, cuda::Stream stream, Placement placement = Placement::Plain)
      : comm_(comm), stream_(stream), placement_(placement) {
    nccl::userRank(comm, &rank_);
    nccl::count(comm, &ranks_);
  }

  // In one group, every rank sends `messages` messages to every rank, itself included.
  void exchange(size_t bytes, int messages = 1) const {
    const size_t each = bytes * messages;
    const auto in = buffer(outgoing(each));
    const auto out = buffer(std::vector<uint8_t>(each * ranks_));
    nccl::groupStart();
    for (int message = 0; message < messages; ++message) {
      for (int peer = 0; peer < ranks_; ++peer) {
        const size_t at = peer * each + message * bytes;
        nccl::send(in.data() + at, bytes, nccl::kUint8, peer, comm_, stream_);
        nccl::receive(out.data() + at, bytes, nccl::kUint8, peer, comm_, stream_);
      }
    }
    nccl::groupEnd();
    finish();
    out.expect(incoming(each), "send/recv");
  }

  // To the next rank.
  void passOn(size_t bytes) const {
    const int previous = (rank_ + ranks_ - 1) % ranks_;
    const auto in = buffer(terms<uint8_t>(rank_, bytes));
    const auto out = buffer(std::vector<uint8_t>(bytes));
    nccl::groupStart();
    nccl::send(in.data(), bytes, nccl::kUint8, (rank_ + 1) % ranks_, comm_, stream_);
    nccl::receive(out.data(), bytes, nccl::kUint8, previous, comm_, stream_);
    nccl::groupEnd();
    finish();
    out.expect(terms<uint8_t>(previous, bytes), "send/recv");
  }

  void allToAll(size_t bytes) const {
    const auto in = buffer(outgoing(bytes));
    const auto out = buffer(std::vector<uint8_t>(bytes * ranks_));
    nccl::allToAll(in.data(), out.data(), bytes, nccl::kUint8, comm_, stream_);
    finish();
    out.expect(incoming(bytes), "all-to-all");
  }

  // Every rank puts into every other's window, and waits for their signals.
  void putToAll(size_t bytes) const {
    // In this order, since making the second window waits until every rank has filled the first.
    const auto out = buffer(std::vector<uint8_t>(bytes * ranks_));
    const auto in = buffer(outgoing(bytes));
    if (!in.window()) throw std::runtime_error("NCCL made no window");
    std::vector<nccl::Signals> signals;
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer == rank_) continue;
      nccl::putSignal(in.data() + peer * bytes, bytes, nccl::kUint8, peer, out.window(), rank_ * bytes, 0, 0,
                      0, comm_, stream_);
      signals.push_back({.count = 1, .peer = peer});
    }
    nccl::waitSignal(ranks_ - 1, signals.data(), comm_, stream_);
    finish();
    std::vector<uint8_t> expected = incoming(bytes);
    std::fill_n(expected.data() + rank_ * bytes, bytes, 0);
    out.expect(std::move(expected), "put");
  }

  template <class T>
  void sum(size_t count, nccl::Type type, bool inPlace) const {
    const auto in = buffer(terms<T>(rank_, count));
    const auto other = buffer(std::vector<T>(count));
    const DeviceBuffer<T>& out = inPlace ? in : other;
    nccl::allReduce(in.data(), out.data(), count, type, nccl::kSum, comm_, stream_);
    finish();
    out.expect(sums<T>(count), "all-reduce");
  }

  void reduce(size_t count, int root) const {
    const auto in = buffer(terms<float>(rank_, count));
    const auto out = buffer(std::vector<float>(count));
    nccl::reduce(in.data(), out.data(), count, nccl::kFloat, nccl::kSum, root, comm_, stream_);
    finish();
    out.expect(rank_ == root ? sums<float>(count) : std::vector<float>(count), "reduce");
  }

  // `count` is each rank's part, as in `allGather`.
  void reduceScatter(size_t count) const {
    const auto in = buffer(terms<float>(rank_, count * ranks_));
    const auto out = buffer(std::vector<float>(count));
    nccl::reduceScatter(in.data(), out.data(), count, nccl::kFloat, nccl::kSum, comm_, stream_);
    finish();
    const std::vector<float> all = sums<float>(count * ranks_);
    out.expect({all.data() + rank_ * count, all.data() + (rank_ + 1) * count}, "reduce-scatter");
  }

  void allGather(size_t bytes) const {
    const auto in = buffer(terms<uint8_t>(rank_, bytes));
    const auto out = buffer(std::vector<uint8_t>(bytes * ranks_));
    nccl::allGather(in.data(), out.data(), bytes, nccl::kUint8, comm_, stream_);
    finish();
    out.expect(partsByPeer(bytes, [&](int peer, size_t i) { return pattern(peer, 0, bytes + i); }),
               "all-gather");
  }

  void broadcast(size_t bytes, int root) const {
    const auto in = buffer(terms<uint8_t>(rank_, bytes));
    const auto out = buffer(std::vector<uint8_t>(bytes));
    nccl::broadcast(in.data(), out.data(), bytes, nccl::kUint8, root, comm_, stream_);
    finish();
    out.expect(terms<uint8_t>(root, bytes), "broadcast");
  }

  // Returns 0 once the stream is idle, or else the communicator's error as soon as it has one.
  int outcome() const {
    for (;; usleep(100)) {
      int error = 0;
      nccl::asyncError(comm_, &error);
      if (error != 0 || cuda::queryStream.result(stream_) != cuda::kNotReady) return error;
    }
  }

  void finish() const {
    if (const int error = outcome()) throw std::runtime_error("asynchronous error " + std::to_string(error));
    cuda::queryStream(stream_);
  }

  int ranks() const { return ranks_; }

 private:
  // Small enough that a sum of floats is exact.
  static unsigned pattern(int from, int to, size_t i) {
    return (i * 2654435761U + from * 40503U + to * 977U) >> 7 & 0xffff;
  }

  // The count shifts the pattern, so that what an earlier operation left in a slot does not pass.
  template <class T>
  static std::vector<T> terms(int rank, size_t count) {
    std::vector<T> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(pattern(rank, 0, count + i));
    return values;
  }

  template <class T>
  std::vector<T> sums(size_t count) const {
    std::vector<T> values(count);
    for (int rank = 0; rank < ranks_; ++rank) {
      for (size_t i = 0; i < count; ++i) values[i] += static_cast<T>(pattern(rank, 0, count + i));
    }
    return values;
  }

  template <class Value>
  std::vector<uint8_t> partsByPeer(size_t bytes, Value value) const {
    std::vector<uint8_t> values(bytes * ranks_);
    for (int peer = 0; peer < ranks_; ++peer) {
      for (size_t i = 0; i < bytes; ++i) values[peer * bytes + i] = value(peer, i);
    }
    return values;
  }

  std::vector<uint8_t> outgoing(size_t bytes) const {
    return partsByPeer(bytes, [&](int peer, size_t i) { return pattern(rank_, peer, bytes + i); });
  }

  std::vector<uint8_t> incoming(size_t bytes) const {
    return partsByPeer(bytes, [&](int peer, size_t i) { return pattern(peer, rank_, bytes + i); });
  }

  template <class T>
  DeviceBuffer<T> buffer(std::vector<T> values) const {
    return DeviceBuffer<T>(std::move(values), placement_, comm_);
  }

  nccl::Comm comm_;
  cuda::Stream stream_;
  Placement placement_;
  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace nccl_ucx::test
