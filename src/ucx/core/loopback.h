#pragma once

#include <array>

#include "ucx/core/interface.h"
#include "ucx/core/region.h"

namespace nccl_ucx::ucx {

// An endpoint connected to itself. Reading GPU memory through it pushes the NIC's earlier writes ahead.
class Loopback final : private Interface::ErrorHandler {
 public:
  explicit Loopback(Interface& interface);
  Loopback(const Loopback&) = delete;
  Loopback& operator=(const Loopback&) = delete;
  // Ends the reads under way, with an error.
  ~Loopback();

  bool hasFailed() const { return failed_; }
  // Returns as uct_ep_get_zcopy does.
  ucs_status_t read(const std::byte* address, uint64_t key, uct_completion_t& completion);

 private:
  // A whole page, since a forked child does not get the pages that are pinned.
  struct alignas(4096) Page {
    std::array<std::byte, 4096> bytes;
  };

  void onError(ucs_status_t /*status*/) override { failed_ = true; }

  Interface& interface_;
  const std::unique_ptr<Page> scratch_ = std::make_unique<Page>();
  const Region region_;
  uct_ep_h endpoint_ = nullptr;
  bool failed_ = false;
};

}  // namespace nccl_ucx::ucx
