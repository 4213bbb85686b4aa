#include "ucx/receive_comm.h"

#include "proto/direct/receiver.h"
#include "proto/stream/receiver.h"

namespace nccl_ucx::ucx {

// It knows its protocol, so that `receive` can be flattened into one function.
template <class Receiver>
class ReceiveComm::Of final : public ReceiveComm {
 public:
  explicit Of(std::shared_ptr<Worker> worker) : ReceiveComm(std::move(worker)) {}

  [[gnu::flatten]] Status receive(std::span<const Target> targets, Request*& request) override {
    const auto guard = lockToTransfer();
    if (isExiting()) return whileExiting();
    request = static_cast<Receiver*>(receiver_)->receive(targets);
    request ? engine().pump() : makeRoom();
    return Status::Ok;
  }
};

ReceiveComm::Handle ReceiveComm::open(std::shared_ptr<Worker> worker, const oob::Connect& call,
                                      const std::shared_ptr<oob::Channel>& channel, oob::Accept& accept) {
  Handle comm = accept.rails.front().receiver.isDirect()
                    ? Handle(new Of<proto::direct::Receiver>(std::move(worker)))
                    : Handle(new Of<proto::stream::Receiver>(std::move(worker)));
  const Lock guard = comm->lock();
  auto [session, receiver] = comm->engine().openReceiver(call, channel, accept);
  if (!session) return nullptr;
  comm->receiver_ = receiver.get();
  comm->adopt(*session, std::move(receiver), accept);
  return comm;
}

bool ReceiveComm::pollOpen() {
  const Lock guard = lock();
  if (!receiver_->isOpen()) progress();
  if (receiver_->isOpen()) return true;
  if (!receiver_->isActive()) session().requireActive();
  return false;
}

[[gnu::flatten]] Status ReceiveComm::test(Request& request, bool& done, int* sizes, int* wireSizes) {
  const auto guard = lockToTransfer();
  if (isExiting()) return whileExiting();
  if (flusher_ && flusher_->holds(request)) return testFlush(static_cast<Flush&>(request), done);
  auto& receive = static_cast<proto::Receive&>(request);
  if (!receive.isDone() && !await(request, [&] { return receive.isDone(); }))
    return receiver_->isActive() ? Status::Ok : receiver_->reportFailure();
  done = true;
  receiver_->release(receive, sizes, wireSizes);
  return Status::Ok;
}

void ReceiveComm::prepareGpuDirect() {
  if (flusher_) return;
  const Clock::duration retryTime =
      receiver_->failsOver() ? receiver_->peer().settings().peerTimeoutOn(false) : Clock::duration::zero();
  flusher_ = std::make_unique<Flusher>(uct(), ports(), retryTime);
}

Status ReceiveComm::flush(std::span<const Target> targets, Request*& request) {
  const auto guard = lockToTransfer();
  if (isExiting()) return whileExiting();
  Flush* flush = nullptr;
  for (const Target& target : targets) {
    const auto* memory = static_cast<proto::Memory*>(target.memory);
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
  const Clock::time_point deadline = Clock::now() + proto::kSuspicion;
  progressUntil(lock,
                [&] { return flusher_->advanceAll() || flusher_->isStuck() || Clock::now() >= deadline; });
  flusher_->cancel();
}

}  // namespace nccl_ucx::ucx
