#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "job_api.h"

namespace nccl_ucx::test {

template <class T>
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::vector<T> values) : count_(values.size()) {
    values.push_back(kGuard);
    cuda::allocate(&start_, values.size() * sizeof(T));
    cuda::copy(start_, values.data(), values.size() * sizeof(T));
    cuda::synchronize();
  }
  DeviceBuffer(const DeviceBuffer&) = delete;

  // Freeing waits for the kernels, which after a failure never end.
  ~DeviceBuffer() {
    if (std::uncaught_exceptions() == 0) cuda::release.result(start_);
  }

  T* data() const { return static_cast<T*>(start_); }

  void expect(std::vector<T> expected, const std::string& operation) const {
    expected.push_back(kGuard);
    std::vector<T> found(count_ + 1);
    cuda::copy(found.data(), start_, found.size() * sizeof(T));
    const size_t at = std::mismatch(found.begin(), found.end(), expected.begin()).first - found.begin();
    if (at == found.size()) return;
    throw std::runtime_error("wrong value from " + operation + " at element " + std::to_string(at) + " of " +
                             std::to_string(count_));
  }

 private:
  static constexpr T kGuard = 90;  // lies just past the end
  void* start_ = nullptr;
  size_t count_;
};

// Operations on a communicator that check every element of their results.
class CheckedCommunicator {
 public:
  CheckedCommunicator(nccl::Comm comm, cuda::Stream stream) : comm_(comm), stream_(stream) {
    nccl::userRank(comm, &rank_);
    nccl::count(comm, &ranks_);
  }

  // In one group, every rank sends `messages` messages to every rank, itself included.
  void exchange(size_t bytes, int messages = 1, bool registered = false) const {
    const size_t each = bytes * messages;
    std::vector<uint8_t> sent(each * ranks_);
    std::vector<uint8_t> expected(sent.size());
    for (int peer = 0; peer < ranks_; ++peer) {
      for (size_t i = 0; i < each; ++i) {
        sent[peer * each + i] = pattern(rank_, peer, i);
        expected[peer * each + i] = pattern(peer, rank_, i);
      }
    }
    const DeviceBuffer<uint8_t> in(sent);
    const DeviceBuffer<uint8_t> out(std::vector<uint8_t>(sent.size()));
    std::vector<void*> registrations;
    if (registered) {
      nccl::registerBuffer(comm_, in.data(), sent.size(), &registrations.emplace_back());
      nccl::registerBuffer(comm_, out.data(), sent.size(), &registrations.emplace_back());
    }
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
    out.expect(std::move(expected), "send/recv");
    for (void* registration : registrations) nccl::deregisterBuffer(comm_, registration);
  }

  template <class T>
  void sum(size_t count, nccl::Type type, bool inPlace) const {
    std::vector<T> terms(count);
    std::vector<T> expected(count);
    for (size_t i = 0; i < count; ++i) {
      terms[i] = static_cast<T>(pattern(rank_, 0, i));
      for (int rank = 0; rank < ranks_; ++rank) expected[i] += static_cast<T>(pattern(rank, 0, i));
    }
    const DeviceBuffer<T> in(std::move(terms));
    const DeviceBuffer<T> other{std::vector<T>(count)};
    const DeviceBuffer<T>& out = inPlace ? in : other;
    nccl::allReduce(in.data(), out.data(), count, type, nccl::kSum, comm_, stream_);
    finish();
    out.expect(std::move(expected), "all-reduce");
  }

  // Returns 0 once the stream is idle, or else the communicator's error as soon as it has one.
  int outcome() const {
    for (;; usleep(100)) {
      int error = 0;
      nccl::asyncError(comm_, &error);
      if (error != 0 || cuda::queryStream.result(stream_) != cuda::kNotReady) return error;
    }
  }

  int ranks() const { return ranks_; }

 private:
  // Small enough that a sum of floats is exact.
  static unsigned pattern(int from, int to, size_t i) {
    return (i * 2654435761U + from * 40503U + to * 977U) >> 7 & 0xffff;
  }

  void finish() const {
    if (const int error = outcome()) throw std::runtime_error("asynchronous error " + std::to_string(error));
    cuda::queryStream(stream_);
  }

  nccl::Comm comm_;
  cuda::Stream stream_;
  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace nccl_ucx::test
