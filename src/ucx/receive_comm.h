#pragma once

#include "ucx/comm.h"
#include "ucx/core/flush.h"

namespace nccl_ucx::ucx {

class ReceiveComm : public Comm {
 public:
  using Handle = std::unique_ptr<ReceiveComm, ConnectionCloser>;

  // For a connect request that has come. Fills in the routing, the receiver and the flow of `accept`, and
  // sends it. Null if the caller's session is one that has ended here.
  static Handle open(std::shared_ptr<Worker> worker, const oob::Connect& call,
                     const std::shared_ptr<oob::Channel>& channel, oob::Accept& accept);

  // Whether the sender's `connect` has returned. Throws if it never will.
  bool pollOpen();

  Status flush(std::span<const Target> targets, Request*& request) final;
  Status test(Request& request, bool& done, int* sizes, int* wireSizes) final;

 private:
  template <class Receiver>
  class Of;

  using Comm::Comm;

  void prepareGpuDirect() override;
  void finishFlushes(Lock& lock) override;
  [[gnu::noinline]] Status testFlush(Flush& flush, bool& done);

  proto::Receiver* receiver_ = nullptr;
  std::unique_ptr<Flusher> flusher_;  // once there is GPU memory to flush
};

}  // namespace nccl_ucx::ucx
