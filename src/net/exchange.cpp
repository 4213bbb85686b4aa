#include "net/exchange.h"

#include "base/random.h"

namespace nccl_ucx::net {
namespace {

// Never reused, even by a later runtime, so that a stale number finds nothing.
uint64_t nextListener() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

template <class Map>
Map extractContext(Map& from, uintptr_t context) {
  Map taken;
  for (auto entry = from.begin(); entry != from.end();) {
    const auto current = entry++;
    if (current->second.context() == context) taken.insert(from.extract(current));
  }
  return taken;
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the check loses the move inside try_emplace
link::Ticket Exchange::listen(uintptr_t context, Workers workers, Listener::Detour detour) {
  const std::lock_guard lock(mutex_);
  link::Ticket ticket;
  ticket.address = switchboard_.listenOn(workers[0]->device().linkAddress);
  ticket.listener = nextListener();
  ticket.rails = static_cast<uint8_t>(workers.size());
  const auto added = listeners_.try_emplace(ticket.listener, context, std::move(workers), std::move(detour));
  ticket.secret = added.first->second.secret();
  return ticket;
}

ConnectionHandle Exchange::accept(uint64_t listener) {
  const std::lock_guard lock(mutex_);
  const auto found = listeners_.find(listener);
  if (found == listeners_.end()) throw Error(Status::InvalidArgument, "accept was given a closed listener");
  if (ConnectionHandle connection = found->second.accept()) return connection;
  switchboard_.serve();
  return nullptr;
}

ConnectionHandle Exchange::connect(uintptr_t context, link::Ticket& ticket,
                                   const std::function<Workers()>& findWorkers) {
  std::unique_lock lock(mutex_);
  if (!attempts_.contains(ticket.attempt)) {
    lock.unlock();
    const Workers workers = findWorkers();
    ticket.attempt = randomNumber();
    // The scope of a link-local address is a number of this host's.
    ticket.address.scope = workers[0]->device().linkAddress.scope;
    lock.lock();
    attempts_.try_emplace(ticket.attempt, context, ticket, workers, switchboard_);
    return nullptr;
  }
  const Attempt& attempt = attempts_.at(ticket.attempt);
  if (!attempt.isOver()) switchboard_.serve();
  if (!attempt.isOver()) return nullptr;
  const auto entry = attempts_.extract(std::exchange(ticket.attempt, 0));
  lock.unlock();
  return entry.mapped().finish();
}

void Exchange::closeListener(uint64_t listener) {
  std::unique_lock lock(mutex_);
  const auto closed = listeners_.extract(listener);
  lock.unlock();
}

void Exchange::reap(uintptr_t context) {
  std::unique_lock lock(mutex_);
  const auto listeners = extractContext(listeners_, context);
  const auto attempts = extractContext(attempts_, context);
  lock.unlock();
}

void Exchange::serve() {
  const std::lock_guard lock(mutex_);
  switchboard_.serve();
}

void Exchange::sweep(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  switchboard_.sweep(now);
}

void Exchange::onFrame(const std::shared_ptr<link::Link>& link, const link::Frame& frame) {
  if (const auto* call = std::get_if<link::Connect>(&frame)) {
    onConnect(link, *call);
  } else if (const auto* welcome = std::get_if<link::Welcome>(&frame)) {
    if (Attempt* attempt = attemptOn(*link, welcome->attempt)) attempt->onWelcome(*welcome);
    housekeeper_.wake();  // a new endpoint needs progress, and NCCL may call no more
  } else if (const auto* redirect = std::get_if<link::Redirect>(&frame)) {
    if (Attempt* attempt = attemptOn(*link, redirect->attempt)) attempt->onRedirect(*redirect);
  } else if (const auto* refusal = std::get_if<link::Refuse>(&frame)) {
    if (Attempt* attempt = attemptOn(*link, refusal->attempt)) attempt->onRefuse(*refusal);
  } else if (const auto* leave = std::get_if<link::Leave>(&frame)) {
    housekeeper_.forEachWorker([&](ucx::Worker& worker) {
      if (worker.self().worker == leave->to) worker.onLeave(*leave);
    });
  }
}

void Exchange::onConnect(const std::shared_ptr<link::Link>& link, const link::Connect& call) {
  const auto found = listeners_.find(call.listener);
  if (found == listeners_.end() || !found->second.admits(call)) {
    return link->send(link::Refuse{call.attempt, false,
                                   "the handle is stale: it has been used, or its listener is closed; each "
                                   "connect needs a fresh handle from listen"});
  }
  switchboard_.trust(*link);
  link->send(found->second.answer(link, call, switchboard_));
  housekeeper_.wake();
}

Attempt* Exchange::attemptOn(const link::Link& link, uint64_t number) {
  const auto found = attempts_.find(number);
  return found != attempts_.end() && found->second.uses(link) ? &found->second : nullptr;
}

void Exchange::onLoss(const link::Link& link, const link::Link::Loss& loss) {
  housekeeper_.forEachWorker([&](ucx::Worker& worker) { worker.onLoss(link, loss.reason); });
  for (auto& [number, attempt] : attempts_) {
    if (attempt.uses(link)) attempt.onLoss(link, loss);
  }
}

}  // namespace nccl_ucx::net
