#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "job_api.h"

namespace nccl_ucx::test {

enum class Placement {
  Plain,
  Registered,
  Segments,  // registered, with a third in one cuMem segment and the rest in the next
  Window,
  SymmetricWindow,  // as a put needs; a collective on it might take a kernel that the stand-in lacks
};

// Device memory, and its registration with a communicator. A window is made by all ranks together.
class DeviceMemory {
 public:
  DeviceMemory(size_t bytes, Placement placement, nccl::Comm comm) {
    if (placement == Placement::Plain) {
      cuda::allocate(&start_, bytes);
      undo_.emplace_back([this] { cuda::release.result(start_); });
    } else if (placement == Placement::Segments) {
      spanSegments(bytes, comm);
    } else {
      nccl::allocate(&start_, bytes);
      undo_.emplace_back([this] { nccl::release.result(start_); });
    }

    if (placement == Placement::Window || placement == Placement::SymmetricWindow) {
      nccl::registerWindow(comm, start_, bytes, &window_,
                           placement == Placement::SymmetricWindow ? nccl::kSymmetric : 0);
      undo_.emplace_back([this, comm] { nccl::deregisterWindow.result(comm, window_); });
    } else if (placement != Placement::Plain) {
      void* registration = nullptr;
      nccl::registerBuffer(comm, start_, bytes, &registration);
      undo_.emplace_back([=] { nccl::deregisterBuffer.result(comm, registration); });
    }
  }
  DeviceMemory(const DeviceMemory&) = delete;

  // Freeing waits for the kernels, which after a failure never end.
  ~DeviceMemory() {
    for (; std::uncaught_exceptions() == 0 && !undo_.empty(); undo_.pop_back()) undo_.back()();
  }

  void* start() const { return start_; }
  nccl::Window window() const { return window_; }

 private:
  void spanSegments(size_t bytes, nccl::Comm comm) {
    int gpu = 0;
    nccl::gpuOf(comm, &gpu);
    const cuda::SegmentProperties properties{.gpu = gpu};
    size_t granule = 0;
    cuda::granularity(&granule, &properties, 0);
    const size_t each = (bytes / granule + 1) * granule;
    char* range = nullptr;
    cuda::reserve(&range, 2 * each, 0, nullptr, 0);
    undo_.emplace_back([=] { cuda::unreserve.result(range, 2 * each); });
    for (char* part : {range, range + each}) {
      cuda::Segment segment = nullptr;
      cuda::createSegment(&segment, each, &properties, 0);
      cuda::map(part, each, 0, segment, 0);
      cuda::releaseSegment(segment);
      undo_.emplace_back([=] { cuda::unmap.result(part, each); });
    }
    const cuda::Access access{.gpu = gpu};
    cuda::setAccess(range, 2 * each, &access, 1);
    start_ = range + each - bytes / 48 * 16;
  }

  void* start_ = nullptr;
  nccl::Window window_ = nullptr;
  std::vector<std::function<void()>> undo_;
};

template <class T>
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::vector<T> values, Placement placement = Placement::Plain,
                        nccl::Comm comm = nullptr)
      : count_(values.size()), memory_((count_ + 1) * sizeof(T), placement, comm) {
    values.push_back(kGuard);
    cuda::copy(data(), values.data(), values.size() * sizeof(T));
    cuda::synchronize();
  }

  T* data() const { return static_cast<T*>(memory_.start()); }
  nccl::Window window() const { return memory_.window(); }

  void expect(std::vector<T> expected, const std::string& operation) const {
    expected.push_back(kGuard);
    std::vector<T> found(count_ + 1);
    cuda::copy(found.data(), data(), found.size() * sizeof(T));
    const size_t at = std::mismatch(found.begin(), found.end(), expected.begin()).first - found.begin();
    if (at == found.size()) return;
    throw std::runtime_error("wrong value from " + operation + " at element " + std::to_string(at) + " of " +
                             std::to_string(count_));
  }

 private:
  static constexpr T kGuard = 90;  // lies just past the end
  size_t count_;
  DeviceMemory memory_;
};

}  // namespace nccl_ucx::test
