#include "ucx/receive_comm.h"

#include "base/log.h"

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
  if (flushes_ && flushes_->holds(&request)) return testFlush(static_cast<Flush&>(request), done);
  auto& receive = static_cast<p2p::Receive&>(request);
  if (!receive.isDone()) await(request, [&] { return receive.isDone(); });
  if (!receive.isDone()) return receiver_->isActive() ? Status::Ok : receiver_->reportFailure();
  done = true;
  receiver_->release(receive, sizes);
  return Status::Ok;
}

void ReceiveComm::prepareGpuDirect() {
  try {
    for (const int port : ports()) uct().loopback(port);
  } catch (const Error&) {
    if (!receiver_->failsOver()) throw;  // else the port may be down for now, and a flush will try again
  }
  if (!flushes_) flushes_ = std::make_unique<Flushes>();
}

// A staged copy is the GPU runtime's own, and needs no flush.
Status ReceiveComm::flush(std::span<const Target> targets, Request*& request) {
  const auto guard = lockToTransfer();
  Flush* flush = nullptr;
  for (const Target& target : targets) {
    const auto* memory = static_cast<p2p::Memory*>(target.memory);
    if (target.capacity == 0 || !memory || !memory->onlyNicReaches) continue;
    if (!flush) flush = flushes_->acquire(this);
    if (!flush) throw Error(Status::InvalidUsage, "more than 32 flushes are in flight on one comm");
    flush->add(target.data, *memory);
  }
  request = flush;
  if (!flush) return Status::Ok;
  Flush::Links links;
  for (size_t rail = 0; rail < receiver_->rails().size(); ++rail)
    links.set(receiver_->failsOver() ? receiver_->rails()[rail]->position().current : rail);
  flush->start(links);
  flush->advance(uct(), ports());
  return Status::Ok;
}

// The NIC that carried the data may have died since. Its writes have long landed by the time that this gives
// up on it, so any other NIC will then do. Returns whether there is still hope.
bool ReceiveComm::retryFlush(Flush& flush) {
  constexpr std::chrono::milliseconds kPatience{500};
  const Clock::time_point now = Clock::now();
  if (flush.attempts == 0) flush.firstSeen = now;
  flush.attempts = std::max(flush.attempts, 1U);
  if (now - flush.firstSeen >= receiver_->peer().settings.peerTimeout) return false;
  if (now - flush.firstSeen < flush.attempts * kPatience) return true;
  for (size_t link = 0; link < ports().size(); ++link) {
    if (flush.isUnderWay() && flush.links().test(link)) uct().closeLoopback(ports()[link]);
  }
  flush.start(Flush::Links().set(flush.attempts++ % ports().size()));
  return true;
}

// A flush needs no peer, so it outlives one that closes as soon as it has sent. Its failure is this host's.
Status ReceiveComm::testFlush(Flush& flush, bool& done) {
  if (!flush.isOver()) {
    progress();
    flush.advance(uct(), ports());
  }
  const bool succeeded = flush.isOver() && flush.status() == UCS_OK;
  if (!succeeded && receiver_->failsOver() && flush.mayRetry && retryFlush(flush)) return Status::Ok;
  if (!flush.isOver()) return Status::Ok;
  if (flush.status() != UCS_OK) {
    log::warn(
        "cannot flush GPU memory through %s: %s; this host's NIC could not read its GPU, so look for errors "
        "of either in dmesg",
        route().device.c_str(), ucs_status_string(flush.status()));
    return Status::System;
  }
  done = true;
  flushes_->release(flush);
  return Status::Ok;
}

void ReceiveComm::finishFlushes(Lock& lock) {
  constexpr std::chrono::milliseconds kFlushTime{400};
  if (!flushes_) return;
  // A retry would read memory that is about to go.
  flushes_->forEach([](Flush& flush) { flush.mayRetry = false; });
  const auto isBusy = [&] {
    bool busy = false;
    flushes_->forEach([&](Flush& flush) {
      flush.advance(uct(), ports());
      busy |= !flush.isOver();
    });
    return busy;
  };
  const Clock::time_point deadline = Clock::now() + kFlushTime;
  progressWhile(lock, [&](Clock::time_point now) { return isBusy() && now < deadline; });
  if (isBusy()) progress();  // the time may have passed while this process was not running
  if (!isBusy()) return;
  flushes_->forEach([](Flush& flush) {
    if (!flush.isOver()) flush.cancel();
  });
  for (const int port : ports()) uct().closeLoopback(port);
}

}  // namespace nccl_ucx::ucx
