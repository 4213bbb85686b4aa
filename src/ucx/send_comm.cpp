#include "ucx/send_comm.h"

namespace nccl_ucx::ucx {

ConnectionHandle SendComm::open(std::shared_ptr<Worker> worker, const oob::Accept& accept) {
  auto* comm = new SendComm(std::move(worker));
  ConnectionHandle handle(comm);
  const Lock guard = comm->lock();
  auto [session, sender] = comm->engine().openSender(accept);
  comm->sender_ = sender.get();
  comm->adopt(*session, std::move(sender), accept);
  comm->engine().pump();
  return handle;
}

Status SendComm::send(const Message& message, Request*& request) {
  const auto guard = lockToTransfer();
  if (isExiting()) return whileExiting();
  if (!sender_->isActive()) return sender_->reportFailure();
  proto::Send* send = sender_->send(message);
  if (!send) {
    progress();
  } else if (sender_->isUrgent(*send)) {
    engine().pump();
  }
  request = send;
  return Status::Ok;
}

Status SendComm::test(Request& request, bool& done, int* sizes, int* wireSizes) {
  const auto guard = lockToTransfer();
  if (isExiting()) return whileExiting();
  auto& send = static_cast<proto::Send&>(request);
  if (send.state < proto::Send::State::Moving) sender_->poll();
  if (!send.isOver()) await(request, [&] { return send.isOver(); });
  if (!send.isOver()) return Status::Ok;
  if (send.state == proto::Send::State::Failed) return sender_->reportFailure();
  done = true;
  if (sizes) *sizes = static_cast<int>(send.size);
  if (wireSizes) *wireSizes = static_cast<int>(send.wireBytes);
  sender_->release(send);
  return Status::Ok;
}

}  // namespace nccl_ucx::ucx
