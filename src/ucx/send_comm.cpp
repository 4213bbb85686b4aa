#include "ucx/send_comm.h"

#include "proto/direct/sender.h"
#include "proto/stream/sender.h"
#include "ucx/comm.h"

namespace nccl_ucx::ucx {
namespace {

// It knows its protocol, so that each call of the data path can be flattened into one function.
template <class Sender>
class SendComm final : public Comm {
 public:
  static ConnectionHandle open(std::shared_ptr<Worker> worker, const oob::Accept& accept) {
    auto* comm = new SendComm(std::move(worker));
    ConnectionHandle handle(comm);
    const Lock guard = comm->lock();
    auto [session, sender] = comm->engine().openSender(accept);
    comm->sender_ = static_cast<Sender*>(sender.get());
    comm->adopt(*session, std::move(sender), accept);
    comm->engine().pump();
    return handle;
  }

  [[gnu::flatten]] Status send(const Message& message, Request*& request) override {
    const auto guard = lockToTransfer();
    if (isExiting()) return whileExiting();
    if (!sender_->isActive()) return sender_->reportFailure();
    proto::Send* send = sender_->send(message);
    request = send;
    if (!send) {
      makeRoom();
    } else if (sender_->isUrgent(*send)) {
      engine().pump();
    }
    return Status::Ok;
  }

  [[gnu::flatten]] Status test(Request& request, bool& done, int* sizes, int* wireSizes) override {
    const auto guard = lockToTransfer();
    if (isExiting()) return whileExiting();
    auto& send = static_cast<proto::Send&>(request);
    // Sends that wait to share a write go on waiting while older ones are found done.
    if (!send.isOver() && !awaitSend(send)) return Status::Ok;
    if (send.state == proto::Send::State::Failed) return sender_->reportFailure();
    done = true;
    if (sizes) *sizes = static_cast<int>(send.size);
    if (wireSizes) *wireSizes = static_cast<int>(send.wireBytes);
    sender_->release(send);
    return Status::Ok;
  }

 private:
  using Comm::Comm;

  bool awaitSend(proto::Send& send) {
    if (send.state < proto::Send::State::Moving) sender_->poll();
    return await(send, [&] { return send.isOver(); });
  }

  Sender* sender_ = nullptr;
};

}  // namespace

ConnectionHandle openSendComm(std::shared_ptr<Worker> worker, const oob::Accept& accept) {
  return accept.rails.front().sender.isDirect()
             ? SendComm<proto::direct::Sender>::open(std::move(worker), accept)
             : SendComm<proto::stream::Sender>::open(std::move(worker), accept);
}

}  // namespace nccl_ucx::ucx
