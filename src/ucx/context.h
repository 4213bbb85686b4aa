#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "ucx/devices.h"
#include "ucx/handle.h"
#include "ucx/records.h"
#include "ucx/tuning.h"

namespace nccl_ucx::ucx {

class Region;
class Worker;

// UCX on one device with one traffic class, and the memory registered there. Any thread may call.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(Device device, Tuning tuning);

  ucp_context_h get() const { return handle_.get(); }
  const Device& device() const { return device_; }
  const Tuning& tuning() const { return tuning_; }

  // Pins a range once, however many ask. Null for memory that needs no registration on this device.
  std::shared_ptr<Region> pin(const Worker& worker, void* address, size_t size, bool onGpu);
  // For a region that must outlive its memory: whatever comes to lie at that address needs a new key.
  void evict(const Region& region);

 private:
  friend class Region;
  // Only equal ranges share. A wider one could outlive part of its memory, and so name the wrong pages.
  using Range = std::tuple<void*, size_t, bool, const Worker*>;

  struct Pinned {
    std::weak_ptr<Region> region;
    uint32_t number;
  };

  void forget(void* address, size_t size, bool onGpu);

  const Device device_;
  const Tuning tuning_;
  ContextHandle handle_;
  std::mutex mutex_;
  std::map<Range, Pinned> regions_;
  uint32_t lastRegion_ = 0;
};

}  // namespace nccl_ucx::ucx
