#pragma once

#include <chrono>
#include <cmath>

#include "cli/host/made_up_tensors.h"
#include "job_communicator.h"

namespace nccl_ucx::test {

struct Measurement {
  double seconds = 0;   // for one collective
  uint64_t digest = 0;  // of the bits of this rank's result
};

// Timed collectives on gradients: fp32 that was computed in bf16. As in nccl-tests, `bytes` is the size of a
// rank's result.
class TimedCommunicator {
 public:
  TimedCommunicator(nccl::Comm comm, cuda::Stream stream, int rounds)
      : comm_(comm), stream_(stream), rounds_(rounds) {
    nccl::userRank(comm, &rank_);
    nccl::count(comm, &ranks_);
  }

  Measurement allReduce(size_t bytes) const {
    const size_t count = bytes / sizeof(float);
    const auto start = [&](float* in, float* out) {
      nccl::allReduce(in, out, count, nccl::kFloat, nccl::kSum, comm_, stream_);
    };
    // The order of the additions is NCCL's choice, and each may round.
    return measure(count, count, start, [&](size_t i, float found) {
      double sum = 0, magnitude = 0;
      for (int rank = 0; rank < ranks_; ++rank) {
        const float term = cli::madeUpGradient(rank, i);
        sum += term;
        magnitude += std::abs(term);
      }
      return std::abs(found - sum) <= (ranks_ - 1) * magnitude * 0x1p-24;
    });
  }

  Measurement allGather(size_t bytes) const {
    const size_t each = bytes / sizeof(float) / ranks_;
    const auto start = [&](float* in, float* out) {
      nccl::allGather(in, out, each, nccl::kFloat, comm_, stream_);
    };
    return measure(each, each * ranks_, start,
                   [&](size_t i, float found) { return found == cli::madeUpGradient(i / each, i % each); });
  }

  Measurement allToAll(size_t bytes) const {
    const size_t each = bytes / sizeof(float) / ranks_;
    const auto start = [&](float* in, float* out) {
      nccl::allToAll(in, out, each, nccl::kFloat, comm_, stream_);
    };
    return measure(each * ranks_, each * ranks_, start, [&](size_t i, float found) {
      return found == cli::madeUpGradient(i / each, rank_ * each + i % each);
    });
  }

 private:
  // The first batch connects, and lets the transport settle. The second is timed, and has a fresh result.
  template <class Start, class IsRight>
  Measurement measure(size_t inputs, size_t outputs, Start start, IsRight isRight) const {
    std::vector<float> gradients(inputs);
    for (size_t i = 0; i < inputs; ++i) gradients[i] = cli::madeUpGradient(rank_, i);
    const DeviceBuffer<float> in(std::move(gradients));
    const DeviceBuffer<float> discarded{std::vector<float>(outputs)}, out{std::vector<float>(outputs)};
    Measurement measurement;
    for (const DeviceBuffer<float>* result : {&discarded, &out}) {
      const auto began = std::chrono::steady_clock::now();
      for (int round = 0; round < rounds_; ++round) start(in.data(), result->data());
      CheckedCommunicator(comm_, stream_).finish();
      measurement.seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() / rounds_;
    }

    std::vector<float> found(outputs);
    cuda::copy(found.data(), out.data(), outputs * sizeof(float));
    measurement.digest = cli::scrambled(rank_);
    for (size_t i = 0; i < outputs; ++i) {
      if (!isRight(i, found[i]))
        throw std::runtime_error("wrong value from a timed collective at element " + std::to_string(i));
      measurement.digest = cli::scrambled(measurement.digest ^ std::bit_cast<uint32_t>(found[i]));
    }
    return measurement;
  }

  nccl::Comm comm_;
  cuda::Stream stream_;
  int rounds_;
  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace nccl_ucx::test
