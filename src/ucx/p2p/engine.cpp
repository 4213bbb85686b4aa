#include "ucx/p2p/engine.h"

#include <algorithm>

#include "base/log.h"

namespace nccl_ucx::ucx::p2p {
namespace {

constexpr std::chrono::milliseconds kCountInterval{450};
constexpr const char* kStartedAfresh = "it has already dropped its connections to this rank; see its log";

}  // namespace

Engine::~Engine() {
  try {
    updateCounters(context_.process.time.now());
    context_.process.counters.remove(worker_);
  } catch (const std::bad_alloc&) {
    // The last counts are lost.
  }
  for (const auto& [number, session] : sessions_) {
    try {
      session->disconnect();
    } catch (const std::exception& error) {
      log::warn("cannot close a connection: %s", error.what());
    }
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

Session& Engine::addSession(const PeerKey& key) {
  const uint64_t number = newest_[key] = ++lastSession_;
  return *(sessions_[number] =
               std::make_unique<Session>(context_, oob::SessionId{worker_, number}, key.first));
}

Session& Engine::sessionToCall(uint64_t peerWorker, const std::shared_ptr<oob::Channel>& channel) {
  const PeerKey key = keyOf(peerWorker, true);
  Session* session = currentFor(key);
  if (!session) session = &addSession(key);
  session->control().hold(channel);
  return *session;
}

Session* Engine::sessionToAnswer(const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel) {
  const auto& [caller, expected] = call.routing;
  const PeerKey key = keyOf(caller.worker, false);
  Session* session = currentFor(key);
  if (expected.number != 0 && (!session || session->routing().from != expected)) return nullptr;
  if (session && session->state() == Session::State::Active && session->routing().to != caller) {
    if (caller.number < session->routing().to.number) return nullptr;
    std::exchange(session, nullptr)->fail(Status::Remote, kStartedAfresh);
  }
  if (!session) session = &addSession(key);
  if (session->state() == Session::State::Connecting) session->bind(caller, call.peer, channel);
  session->control().hold(channel);
  return session;
}

Session& Engine::sessionAccepted(const oob::Accept& accept, const std::shared_ptr<oob::Channel>& channel) {
  Session* session = find(accept.routing.to.number);
  if (!session)
    throw Error(Status::Remote, "the peer closed all its connections while this one was being made");
  if (session->state() == Session::State::Connecting)
    session->bind(accept.routing.from, accept.peer, channel);
  if (session->routing().to != accept.routing.from) session->fail(Status::Remote, kStartedAfresh);
  return *session;
}

void Engine::onSessionRefused(const oob::SessionId& session) {
  if (Session* refused = find(session.number)) refused->fail(Status::Remote, kStartedAfresh);
}

void Engine::onPacket(Bytes packet) noexcept {
  Envelope envelope{};
  if (!take(packet, envelope)) return;
  // A packet for a path that has been closed may still have been waiting in the interface.
  if (Path* path = context_.paths.find(envelope.path)) path->owner().onPacket(*path, envelope, packet);
}

void Engine::onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel,
                     Clock::time_point now) {
  const oob::Routing& routing = oob::routingOf(frame);
  Session* session = find(routing.to.number);
  if (session && (session->routing().to == routing.from || session->state() == Session::State::Connecting)) {
    session->onFrame(frame, channel, now);
  } else if (!std::holds_alternative<oob::Disconnect>(frame)) {
    channel->send(
        oob::Disconnect{routing.reversed(), "its connections with this rank have ended; see its log"});
  }
}

void Engine::tick(Clock::time_point now) {
  for (const auto& [number, session] : sessions_) session->tick(now);
  if (context_.settings.failover) context_.process.linkEvents.tick(now);
  const auto isReclaimable = [](const auto& entry) { return entry.second->isReclaimable(); };
  if (now >= nextCount_ || std::ranges::any_of(sessions_, isReclaimable)) updateCounters(now);
  std::erase_if(sessions_, isReclaimable);
  std::erase_if(newest_, [&](const auto& entry) { return !find(entry.second); });
}

void Engine::updateCounters(Clock::time_point now) {
  if (!context_.settings.counters) return;
  nextCount_ = now + kCountInterval;
  context_.carriers.clear();
  std::vector<telemetry::LinkCounters> links;
  links.reserve(sessions_.size());
  for (const auto& [number, session] : sessions_) session->addCounters(now, links);
  context_.process.counters.update(worker_, std::move(links));
}

void Engine::pingPeers(Clock::time_point now) {
  for (const auto& [number, session] : sessions_) {
    if (session->state() == Session::State::Active) session->control().keepPinging(now);
  }
}

void Engine::pumpScheduled() {
  Queue<Path> blocked;
  while (!context_.scheduled.empty()) {
    Path& path = context_.scheduled.pop();
    path.scheduled = false;
    if (path.pump() && !std::exchange(path.scheduled, true)) blocked.push(path);
  }
  while (!blocked.empty()) context_.scheduled.push(blocked.pop());
}

}  // namespace nccl_ucx::ucx::p2p
