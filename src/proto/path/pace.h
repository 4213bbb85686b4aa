#pragma once

#include "proto/path/context.h"
#include "proto/path/controller.h"

namespace nccl_ucx::proto {

// How fast one rail delivers large messages, and so how they are to travel. Only TCP's is measured.
//
// A rail has a backlog from when bytes are taken for a path until they are known to have arrived. A sample
// lasts for several times the largest backlog, so that where it is cut matters little.
class Pace {
 public:
  using IsOpen = std::function<bool(oob::Width)>;

  Pace(PathContext& context, const oob::PortInfo& local, const oob::PortInfo& remote, IsOpen isOpen);

  // What connections need, and what they are striped over now. The paths of the second are open.
  oob::Width leastWidth() const { return leastWidth_; }
  oob::Width width() const { return width_; }
  // How many keep the link busy.
  size_t bytesInRoundTrip() const { return bytesPerMicrosecond_ * context_.roundTrip.count(); }
  // How many bytes a path may have in puts that are not known to have landed.
  size_t putWindow() const { return putWindow_; }
  // Whether these bytes are to be coded.
  bool compresses(Bytes bytes) {
    if (bytes.size() < kSmallestCoded || !(controller_.choice().compresses || wantsLook_)) return false;
    wantsLook_ = false;
    const bool shrinks = context_.worker.coder.mayShrink(bytes);
    sample_.shrinks |= shrinks;
    return shrinks && controller_.choice().compresses;
  }

  void onTaken(uint32_t bytes);
  void onDelivered(uint32_t bytes, uint32_t wireBytes);

  // A width that is worth a trial, once its paths are open.
  const std::optional<oob::Width>& wish() const { return wish_; }
  // For when the rail has a new flow, which has only the least width.
  void startAfresh();

 private:
  oob::Width widthOf(const Controller::Choice& choice) const;
  size_t leastWindow() const { return isLoopback_ ? 512 << 10 : 1 << 20; }
  void learn();

  PathContext& context_;
  const IsOpen isOpen_;
  const bool isLoopback_;
  const oob::Width leastWidth_;
  const Controller::Limits limits_;
  Controller controller_;
  oob::Width width_ = leastWidth_;
  std::optional<oob::Width> wish_;
  const size_t nominal_;  // the NICs' bytes in a microsecond
  size_t bytesPerMicrosecond_ = nominal_;
  size_t putWindow_;

  uint64_t backlog_ = 0;
  uint64_t largestBacklog_ = 0;
  Clock::time_point since_;
  Controller::Sample sample_;
  bool isSettling_ = false;  // bytes of the last choice are still on their way
  bool wantsLook_ = false;
};

}  // namespace nccl_ucx::proto
