#include "proto/session/engine.h"

#include <algorithm>

#include "base/log.h"

namespace nccl_ucx::proto {
namespace {

Failure startedAfresh() {
  return {Status::Remote, "it has already dropped its connections to this rank; see its log"};
}

}  // namespace

Engine::Engine(uint64_t worker, Transport& transport, Landings& landings, const Settings& settings,
               ProcessContext& process)
    : worker_(worker),
      lastSession_(worker >> 1),
      context_{{transport, landings, settings, process.time}, process},
      clock_(process.time.now()) {
  process.peers.onWorkerTick(worker_);
}

Engine::~Engine() {
  try {
    context_.process.peers.forgetWorker(worker_);
    updateCounters();
    context_.process.counters.remove(worker_);
    for (const auto& [number, session] : sessions_) session->disconnect();
  } catch (const std::exception& error) {
    log::warn("cannot close a connection: %s", error.what());
  }
}

Session* Engine::find(uint64_t number) const {
  const auto found = sessions_.find(number);
  return found == sessions_.end() ? nullptr : found->second.get();
}

// Null unless it can take new connections.
Session* Engine::currentFor(const PeerKey& key) const {
  const auto found = newest_.find(key);
  Session* session = found == newest_.end() ? nullptr : find(found->second);
  return session && session->state() <= Session::State::Active ? session : nullptr;
}

Session& Engine::addSession(const PeerKey& key, std::shared_ptr<PeerMonitor> monitor) {
  const uint64_t number = ++lastSession_;
  auto session = std::make_unique<Session>(context_, oob::Routing{{worker_, number}, {key.first, 0}},
                                           std::move(monitor));
  newest_[key] = number;
  return *sessions_.emplace(number, std::move(session)).first->second;
}

oob::Routing Engine::routeCall(uint64_t peerWorker, const std::shared_ptr<PeerMonitor>& monitor) {
  const PeerKey key = keyOf(peerWorker, true);
  const Session* session = currentFor(key);
  return (session ? *session : addSession(key, monitor)).routing();
}

Engine::Opened<Receiver> Engine::openReceiver(const oob::Connect& call,
                                              const std::shared_ptr<oob::Channel>& channel,
                                              oob::Accept& accept) {
  const auto& [caller, expected] = call.routing;
  const PeerKey key = keyOf(caller.worker, false);
  Session* session = currentFor(key);
  if (expected.number != 0 && (!session || session->routing().from != expected)) return {};
  if (session && session->state() == Session::State::Active && session->routing().to != caller) {
    if (caller.number < session->routing().to.number) return {};
    std::exchange(session, nullptr)->fail(startedAfresh());
  }
  std::shared_ptr<PeerMonitor> monitor = context_.process.peers.meet(call.peer, channel);
  if (!session) session = &addSession(key, std::move(monitor));
  if (session->state() == Session::State::Connecting) session->bind(caller, call.peer);
  Opened<Receiver> opened{session, session->addReceiver(accept)};
  // Ahead of any other frame of the session, which the caller could not yet place.
  channel->send(accept);
  return opened;
}

Engine::Opened<Sender> Engine::openSender(const oob::Accept& accept) {
  Session* session = find(accept.routing.to.number);
  if (!session)
    throw Error(Status::Remote, "the peer closed all its connections while this one was being made");
  context_.process.peers.meet(accept.peer, nullptr);
  if (session->state() == Session::State::Connecting) session->bind(accept.routing.from, accept.peer);
  if (session->routing().to != accept.routing.from) session->fail(startedAfresh());
  return {session, session->addSender(accept)};
}

void Engine::onSessionRefused(const oob::SessionId& session) {
  if (Session* refused = find(session.number)) refused->fail(startedAfresh());
}

void Engine::onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel) {
  const oob::Routing& routing = *oob::sessionRoutingOf(frame);
  Session* session = find(routing.to.number);
  if (session && session->state() != Session::State::Closed &&
      (session->routing().to == routing.from || session->state() == Session::State::Connecting)) {
    session->onFrame(frame);
  } else if (!std::holds_alternative<oob::Disconnect>(frame)) {
    channel->send(
        oob::Disconnect{routing.reversed(), "its connections with this rank have ended; see its log"});
  }
}

void Engine::tick() {
  ProcessContext& process = context_.process;
  const Duration step = clock_.advance(process.time.now());
  process.peers.onWorkerTick(worker_);
  for (const auto& [number, session] : sessions_) session->tick(clock_.now(), step);
  if (context_.worker.settings.failover) process.linkEvents.tick(process.time.now());
  const bool reclaims = anySession(&Session::isReclaimable);
  if (reclaims || clock_.now() >= nextCount_) updateCounters();
  if (!reclaims) return;
  std::erase_if(sessions_, [](const auto& entry) { return entry.second->isReclaimable(); });
  std::erase_if(newest_, [&](const auto& entry) { return !find(entry.second); });
}

bool Engine::anySession(const std::function<bool(Session&)>& holds) const {
  return std::ranges::any_of(sessions_, [&](const auto& entry) { return holds(*entry.second); });
}

void Engine::updateCounters() {
  if (!context_.worker.settings.counters) return;
  nextCount_ = clock_.now() + kTick * 9 / 2;
  SessionMeter::Carriers carriers;
  std::vector<telemetry::LinkCounters> links;
  links.reserve(sessions_.size());
  for (const auto& [number, session] : sessions_) session->addCounters(clock_.now(), carriers, links);
  context_.process.counters.update(worker_, std::move(links));
}

void Engine::pumpScheduled() {
  Queue<Path>& scheduled = context_.worker.scheduled;
  Queue<Path> blocked;
  while (!scheduled.empty()) {
    Path& path = scheduled.pop();
    path.scheduled = false;
    if (path.pump() && !std::exchange(path.scheduled, true)) blocked.push(path);
  }
  while (!blocked.empty()) scheduled.push(blocked.pop());
}

// Small messages have a socket for each direction, so no reply carries TCP's acknowledgement. The kernel
// would send it inside a read, which delays that message by as long as a send takes.
void Engine::acknowledgeSmall() {
  if (Path* path = context_.worker.paths.find(std::exchange(context_.worker.lastSmall, 0)))
    path->acknowledgeSegments();
}

void Engine::pollNext() {
  ConnectionEnd& end = context_.polled.pop();
  end.isPolled = end.poll();
  if (end.isPolled) context_.polled.push(end);
}

void Engine::pollAll() {
  context_.polled.extractAll([](ConnectionEnd& end) { return !end.poll(); },
                             [](ConnectionEnd& end) { end.isPolled = false; });
}

}  // namespace nccl_ucx::proto
