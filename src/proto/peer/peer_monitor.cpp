#include "proto/peer/peer_monitor.h"

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::proto {
namespace {

using Loss = oob::Channel::Loss;

// A proxy takes each call for a process that has ended, and hangs up. So does a live but crowded listener.
constexpr unsigned kMostHangUps = 8;

}  // namespace

std::string PeerMonitor::Report::reason() const {
  if (seemsStopped() && hasSocket)
    return "its process does not answer: it is stopped, or cut off behind a proxy";
  return loss ? loss->reason : formatted("its host has not answered for %ld s", secondsOf(silence));
}

// The cap keeps a peer that is forever stopping from stretching the grace without end.
Patience PeerMonitor::patience() const {
  return {std::min<Duration>(std::max<Duration>(answerTime_, networkRoundTrip_), kGrace)};
}

PeerMonitor::Report PeerMonitor::report(uint64_t worker) const {
  const std::lock_guard lock(mutex_);
  Report report{state_,    patience(),  silence(), unreachableFor_,
                answered_, generation_, loss_,     !sockets_.empty()};
  if (state_ == State::Running && std::ranges::count(stuckWorkers_, worker) > 0) {
    report.state = State::Silent;
    report.silence = kGrace + now_ - stuckSince_;
    report.unreachableFor = {};
  }
  return report;
}

uint64_t PeerMonitor::ask() {
  const std::lock_guard lock(mutex_);
  asksAgain_ = isAsking();
  if (asksAgain_) return asked_ + 1;
  ping();
  return asked_;
}

void PeerMonitor::watch(Duration interval) {
  const std::lock_guard lock(mutex_);
  if (now_ - askedAt_ >= interval) ping();
}

void PeerMonitor::send(const oob::Frame& frame) {
  const std::lock_guard lock(mutex_);
  if (!sockets_.empty()) sockets_.front().channel->send(frame);
}

std::chrono::microseconds PeerMonitor::networkRoundTrip() const {
  const std::lock_guard lock(mutex_);
  return sockets_.empty() ? networkRoundTrip_ : sockets_.front().channel->roundTrip();
}

void PeerMonitor::warnIfOut(uint64_t worker, const std::string& peer, Duration timeout) {
  const Report now = report(worker);
  const std::lock_guard lock(mutex_);
  if (now.state == State::Running || !warnedOf_.empty()) return;
  warnedOf_ = peer;
  const std::string limit = formatted("for up to %ld s (NCCL_NET_UCX_PEER_TIMEOUT)", secondsOf(timeout));
  log::warn("waiting for %s: %s; the job waits %s", peer.c_str(), now.reason().c_str(),
            now.state == State::Silent ? "as long as it takes" : limit.c_str());
}

// One ping is out at a time, so they never pile up for a stopped peer.
void PeerMonitor::ping() {
  if (isAsking()) return;
  ++asked_;
  askedAt_ = now_;
  if (!sockets_.empty()) pingOn(sockets_.front());
}

void PeerMonitor::pingOn(Socket& socket) {
  if (std::exchange(socket.lastPing, asked_) != asked_)
    socket.channel->send(oob::Ping{ownKey_, key_, asked_});
}

bool PeerMonitor::hasLiveSocket() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(sockets_, [](const Socket& socket) { return !socket.channel->loss(); });
}

void PeerMonitor::addAddresses(const std::vector<oob::Address>& addresses, oob::Dialer* dialer) {
  const std::lock_guard lock(mutex_);
  for (const oob::Address& address : addresses) {
    if (std::ranges::count(addresses_, address) == 0) addresses_.push_back(address);
  }
  if (!dialer || !sockets_.empty()) return;
  loss_.reset();
  ping();
  dial(addresses.front(), *dialer);
}

void PeerMonitor::adopt(const std::shared_ptr<oob::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(sockets_, channel, &Socket::channel) > 0) return;
  // It may have called because the old socket is dead.
  generation_ += sockets_.empty();
  ping();
  pingOn(sockets_.emplace_back(Socket{channel, false, true}));
}

// Each side ends only the sockets that it has dialled, or the two could end each other's.
template <class Predicate>
void PeerMonitor::hangUpIf(Predicate isUnwanted) {
  for (size_t i = sockets_.size(); i-- > 1;) {
    if (!sockets_[i].dialled || !isUnwanted(sockets_[i])) continue;
    sockets_[i].channel->hangUp();
    sockets_.erase(sockets_.begin() + static_cast<ptrdiff_t>(i));
  }
}

void PeerMonitor::onPong(const oob::Pong& pong, const std::shared_ptr<oob::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  const auto socket = std::ranges::find(sockets_, channel, &Socket::channel);
  if (socket == sockets_.end()) return;
  socket->answered = true;
  if (!pong.isFromAddressee) {
    channel->hangUp();
    dropLostSockets();
    loss_ = {Loss::Kind::Refused, "its process has ended, and another answers at its address"};
    refused_ = true;
    return;
  }
  if (!isAsking() || pong.ping.number != asked_) return;

  // The socket that answers first takes over.
  generation_ += socket != sockets_.begin();
  std::iter_swap(socket, sockets_.begin());
  hangUpIf([](const Socket& /*other*/) { return true; });

  // One slow answer may be that of a peer that was stopped, so a second must bear it out.
  const Duration time = silence();
  answerTime_ = std::min(time, std::exchange(lastAnswerTime_, time));
  networkRoundTrip_ = channel->roundTrip();
  if (stuckWorkers_.empty()) stuckSince_ = now_;
  stuckWorkers_ = pong.stuckWorkers;
  if (stuckWorkers_.empty() && !warnedOf_.empty())
    log::info("%s answers again", std::exchange(warnedOf_, {}).c_str());
  answered_ = asked_;
  state_ = State::Running;
  dialledAt_.reset();
  loss_.reset();
  hangUps_ = 0;
  refused_ = false;
  unreachableFor_ = reachableFor_ = {};
  if (std::exchange(asksAgain_, false) || time > answerTime_ + kTick) ping();
}

void PeerMonitor::dropLostSockets() {
  const bool losesFirst = !sockets_.empty() && sockets_.front().channel->loss();
  std::erase_if(sockets_, [&](const Socket& socket) {
    std::optional<Loss> loss = socket.channel->loss();
    if (!loss) return false;
    if (loss->kind == Loss::Kind::Closed) hangUps_ += !socket.answered;
    if (loss->kind == Loss::Kind::Closed && hangUps_ < kMostHangUps) {
      if (losesFirst) dialledAt_.reset();
    } else if (!socket.answered && !refused_) {
      refused_ = loss->kind <= Loss::Kind::Refused;
      loss_ = std::move(loss);
    }
    return true;
  });
  if (!losesFirst) return;
  ++generation_;
  ping();
  if (!sockets_.empty()) pingOn(sockets_.front());
}

void PeerMonitor::dial(const oob::Address& address, oob::Dialer& dialer) try {
  pingOn(sockets_.emplace_back(Socket{dialer.dial(address), true, false}));
  generation_ += sockets_.size() == 1;
} catch (const Error& error) {
  loss_ = {Loss::Kind::Local, error.what()};
}

// The kernel's own retries soon come seconds apart, and never try another address.
void PeerMonitor::redial(oob::Dialer& dialer) {
  bool keepsOne = false;
  hangUpIf(
      [&](const Socket& old) { return !old.channel->isAcknowledged() || std::exchange(keepsOne, true); });
  for (Socket& socket : sockets_) pingOn(socket);
  for (const oob::Address& address : addresses_) dial(address, dialer);
  dialledAt_ = now_;
}

void PeerMonitor::tick(Duration now, oob::Dialer& dialer) {
  const std::lock_guard lock(mutex_);
  const Duration step = now - std::exchange(now_, now);
  const Patience wait = patience();
  dropLostSockets();
  if (!stuckWorkers_.empty() && now_ - askedAt_ >= wait.suspicion()) ping();
  if (!isAsking()) return;

  const bool hostAnswers = std::ranges::any_of(sockets_, [&](const Socket& socket) {
    return socket.lastPing == asked_ && socket.channel->isAcknowledged();
  });
  const Duration sinceDial = now_ - dialledAt_.value_or(askedAt_);
  unreachableFor_ = hostAnswers ? Duration() : unreachableFor_ + step;
  reachableFor_ = hostAnswers ? reachableFor_ + step : Duration();
  if (refused_ && !hostAnswers && (sockets_.empty() || sinceDial >= wait.suspicion())) {
    state_ = State::Gone;
  } else if (reachableFor_ >= wait.grace()) {
    state_ = State::Silent;
  } else if (hostAnswers ? state_ == State::Gone : state_ != State::Gone && silence() >= wait.grace()) {
    state_ = State::Unreachable;
  }

  // Each call to a stopped peer stays in its backlog, so those come more rarely.
  Duration interval = dialledAt_ ? wait.grace() : sockets_.empty() ? Duration() : wait.suspicion();
  if (hostAnswers && (dialledAt_ || addresses_.size() == 1))
    interval = std::max(wait.grace(), std::min<Duration>(silence() - sinceDial, kWarning));
  if (sinceDial >= interval) redial(dialer);
}

}  // namespace nccl_ucx::proto
