#include "ucx/send_comm.h"

namespace nccl_ucx::ucx {

ConnectionHandle SendComm::open(std::shared_ptr<Worker> worker, const oob::Accept& accept,
                                const std::shared_ptr<oob::Channel>& channel) {
  auto* comm = new SendComm(std::move(worker));
  ConnectionHandle handle(comm);
  const Lock guard = comm->lock();
  p2p::Session& session = comm->engine().sessionAccepted(accept, channel);
  comm->sender_ = &comm->adopt(session, session.addSender(accept), accept.routing.from, accept.receiver);
  comm->engine().pump();
  return handle;
}

Status SendComm::send(const Message& message, Request*& request) {
  const auto guard = lockToTransfer();
  if (!sender_->isActive()) return sender_->reportFailure();
  p2p::Send* send = sender_->send(message);
  if (!send) {
    progress();
  } else if (sender_->isUrgent(*send)) {
    engine().pump();
  }
  request = send;
  return Status::Ok;
}

Status SendComm::test(Request& request, bool& done, int* sizes) {
  const auto guard = lockToTransfer();
  auto& send = static_cast<p2p::Send&>(request);
  if (send.completionMayWait) sender_->hurry(send);
  if (!sender_->isOver(send)) await(request, [&] { return sender_->isOver(send); });
  if (!sender_->isOver(send)) return Status::Ok;
  if (send.state == p2p::Send::State::Failed) return sender_->reportFailure();
  done = true;
  if (sizes) *sizes = static_cast<int>(send.size);
  sender_->release(send);
  return Status::Ok;
}

}  // namespace nccl_ucx::ucx
