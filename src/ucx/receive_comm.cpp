#include "ucx/receive_comm.h"

namespace nccl_ucx::ucx {

ReceiveComm::Handle ReceiveComm::open(std::shared_ptr<Worker> worker, const oob::Connect& call,
                                      const std::shared_ptr<oob::Channel>& channel, oob::Accept& accept) {
  Handle comm(new ReceiveComm(std::move(worker)));
  const Lock guard = comm->lock();
  p2p::Session* session = comm->engine().sessionToAnswer(call, channel);
  if (!session) return nullptr;
  std::unique_ptr<p2p::Receiver> receiver = session->addReceiver(accept);
  accept.routing = session->routing();
  accept.receiver = receiver->id();
  accept.flow = session->nextFlow();
  comm->receiver_ = &comm->adopt(*session, std::move(receiver), accept.routing.from, accept.receiver);
  // Ahead of any other frame of the session, which the caller could not yet place.
  channel->send(accept);
  return comm;
}

bool ReceiveComm::pollOpen() {
  const Lock guard = lock();
  if (!receiver_->isOpen()) progress();
  if (receiver_->isOpen()) return true;
  if (!receiver_->isActive()) session().requireActive();
  return false;
}

Status ReceiveComm::receive(std::span<const Target> targets, Request*& request) {
  const auto guard = lockToTransfer();
  p2p::Receive* receive = receiver_->receive(targets);
  if (!receive) {
    progress();
  } else if (receiver_->isUrgent(*receive)) {
    engine().pump();
  }
  request = receive;
  return Status::Ok;
}

Status ReceiveComm::test(Request& request, bool& done, int* sizes) {
  const auto guard = lockToTransfer();
  if (flusher_ && flusher_->holds(request)) return testFlush(static_cast<Flush&>(request), done);
  auto& receive = static_cast<p2p::Receive&>(request);
  if (!receive.isDone()) await(request, [&] { return receive.isDone(); });
  if (!receive.isDone()) return receiver_->isActive() ? Status::Ok : receiver_->reportFailure();
  done = true;
  receiver_->release(receive, sizes);
  return Status::Ok;
}

void ReceiveComm::prepareGpuDirect() {
  if (flusher_) return;
  const Clock::duration retryTime =
      receiver_->failsOver() ? receiver_->peer().settings.peerTimeout : Clock::duration::zero();
  flusher_ = std::make_unique<Flusher>(uct(), ports(), retryTime);
}

// A staged copy is the GPU runtime's own, and needs no flush.
Status ReceiveComm::flush(std::span<const Target> targets, Request*& request) {
  const auto guard = lockToTransfer();
  Flush* flush = nullptr;
  for (const Target& target : targets) {
    const auto* memory = static_cast<p2p::Memory*>(target.memory);
    if (target.capacity == 0 || !memory || !memory->onlyNicReaches) continue;
    if (!flush) flush = &flusher_->create(this);
    flush->add(target.data, *memory);
  }
  request = flush;
  if (!flush) return Status::Ok;
  Flush::Links links;
  for (size_t rail = 0; rail < receiver_->rails().size(); ++rail)
    links.set(receiver_->failsOver() ? receiver_->rails()[rail]->position().current : rail);
  flusher_->start(*flush, links);
  return Status::Ok;
}

Status ReceiveComm::testFlush(Flush& flush, bool& done) {
  await(flush, [&] { return flusher_->advance(flush); });
  return flusher_->test(flush, done);
}

void ReceiveComm::finishFlushes(Lock& lock) {
  if (!flusher_) return;
  const Clock::time_point deadline = Clock::now() + Flusher::kPatience;
  progressWhile(lock, [&](Clock::time_point now) { return !flusher_->advanceAll() && now < deadline; });
  flusher_->cancel();
}

}  // namespace nccl_ucx::ucx
