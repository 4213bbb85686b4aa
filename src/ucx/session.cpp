#include "ucx/session.h"

#include <algorithm>
#include <cinttypes>

#include "base/log.h"
#include "base/text.h"
#include "ucx/direct_receiver.h"
#include "ucx/direct_sender.h"
#include "ucx/tagged_receiver.h"
#include "ucx/tagged_sender.h"

namespace nccl_ucx::ucx {
namespace {

constexpr std::chrono::milliseconds kGraceTime{100};
constexpr std::chrono::milliseconds kInspectionInterval{500};
// A close that has waited this long starts to ping.
constexpr std::chrono::milliseconds kPromptTime{200};
// With Session::kCancelTime, this keeps an abort under two seconds.
constexpr std::chrono::milliseconds kFarewellTime{1400};

// A fused device has a session on each rail, and all of them stall together.
bool isFirstStallWith(uint64_t process, Clock::time_point now) {
  static std::mutex mutex;
  static auto* const lastWarned = new std::unordered_map<uint64_t, Clock::time_point>;
  const std::lock_guard lock(mutex);
  Clock::time_point& last = (*lastWarned)[process];
  if (now - last < 2 * kInspectionInterval) return false;
  last = now;
  return true;
}

}  // namespace

Session::Session(Worker& worker, link::Party peer)
    : worker_(worker),
      peer_(std::move(peer)),
      description_(formatted("%s from %s to its %.64s", peer_.name().c_str(), worker.device().name.c_str(),
                             peer_.device.c_str())),
      stash_(worker.self().credits),
      credits_(peer_.credits) {}

Session::~Session() {
  for (const auto& flow : flows_) worker_.unschedule(*flow);
}

template <class Visitor>
void Session::forEachChannel(Visitor visit) {
  for (const auto& [number, sender] : senders_) visit(*sender);
  for (const auto& [number, receiver] : receivers_) visit(*receiver);
}

void Session::watch(const std::shared_ptr<link::Link>& link) {
  if (!watches(*link)) links_.push_back(link);
}

bool Session::watches(const link::Link& link) const {
  return std::ranges::any_of(links_, [&](const auto& held) { return held.get() == &link; });
}

// Both sides create their endpoints in the order of the index, which is how UCX pairs them.
Flow& Session::flow(uint32_t index) {
  while (flows_.size() <= index) {
    flows_.push_back(std::make_unique<Flow>(*this, flows_.size()));
    if (flows_.size() == 1 && peer_.direct && worker_.device().canPut && !flows_[0]->keepsOrder()) {
      log::info(
          "each put to %s is flushed before its notice, which costs two more crossings: the endpoint is "
          "not a single RC lane",
          description_.c_str());
    }
  }
  return *flows_[index];
}

void Session::requireAlive() const {
  if (isDoomed()) throw Error(Status::Remote, "lost " + description_ + ": " + reason_);
}

Receiver& Session::addReceiver(uint32_t channel) {
  requireAlive();
  if (receivers_.contains(channel)) throw Error(Status::Remote, description_ + " reused a channel");
  Flow& chosen = flow(receiversAdded_++ % worker_.settings().flows);
  std::unique_ptr<Receiver> receiver;
  if (peer_.direct) {
    receiver = std::make_unique<DirectReceiver>(*this, chosen, channel);
  } else {
    receiver = std::make_unique<TaggedReceiver>(*this, chosen, channel);
  }
  ++openChannels_;
  warnedOfLoss_ = false;
  return *(receivers_[channel] = std::move(receiver));
}

Sender& Session::addSender(uint32_t channel, uint32_t flowIndex) {
  requireAlive();
  std::unique_ptr<Sender> sender;
  if (peer_.direct) {
    sender = std::make_unique<DirectSender>(*this, flow(flowIndex), channel);
  } else {
    sender = std::make_unique<TaggedSender>(*this, flow(flowIndex), channel);
  }
  ++openChannels_;
  warnedOfLoss_ = false;
  return *(senders_[channel] = std::move(sender));
}

void Session::remove(Channel& channel) {
  // One that UCX has failed to let go of stays until the worker is destroyed.
  if (channel.operations() == 0) {
    const uint32_t number = channel.number();
    const auto found = senders_.find(number);
    if (found != senders_.end() && found->second.get() == &channel) {
      senders_.erase(found);
    } else {
      receivers_.erase(number);
    }
  }
  if (--openChannels_ > 0) return;
  log::info("closed %s: sent %" PRIu64 " messages (%" PRIu64 " bytes), received %" PRIu64
            " messages (%" PRIu64 " bytes), %s path",
            description_.c_str(), sent.messages, sent.bytes, received.messages, received.bytes,
            peer_.direct ? "direct" : "tagged");
  sent = received = {};
}

void Session::repay(const Record& message, Flow& flow) {
  oweCredits(Stash::creditsFor(message.size));
  if (owesManyCredits()) flow.schedule();
}

bool Session::onEnvelope(const Envelope& envelope) {
  if (ended_ || envelope.flow >= flows_.size()) return false;
  credits_ += envelope.credits;
  unresponsive_ = false;
  return true;
}

void Session::onRecords(uint32_t flow, Bytes head, Bytes body) {
  if (head.empty()) {
    if (!forEachRecord(body, [&](const Record& record, Bytes bytes) { dispatch(flow, record, bytes); })) {
      onProtocolError();
    }
    return;
  }
  Record record;
  if (!take(head, record) || !isSound(record, body.size())) return onProtocolError();
  dispatch(flow, record, body.first(record.body));
}

void Session::dispatch(uint32_t flow, const Record& record, Bytes body) {
  if (record.kind <= RecordKind::SenderClosed) {
    const auto found = receivers_.find(record.channel);
    if (found != receivers_.end() &&
        (!found->second->hasFailed() || record.kind == RecordKind::SenderClosed)) {
      return found->second->onRecord(record, body);
    }
    if (record.kind == RecordKind::Message) repay(record, *flows_[flow]);
    // The farewell may have overtaken the handshake, and found no sender yet.
    if (record.kind == RecordKind::Open && found == receivers_.end()) {
      flows_[flow]->note({.kind = RecordKind::ReceiverClosed, .channel = record.channel});
    }
  } else if (record.kind <= RecordKind::ReceiverClosed) {
    const auto found = senders_.find(record.channel);
    if (found != senders_.end() && !found->second->hasFailed()) found->second->onRecord(record, body);
  } else {
    flows_[flow]->onRecord(record);
  }
}

bool Session::onRendezvous(Bytes head, void* descriptor, size_t size) {
  Record record;
  if (!take(head, record) || !isSound(record, 0) || record.kind != RecordKind::Offer || record.size != size) {
    onProtocolError();
    return false;
  }
  const auto found = receivers_.find(record.channel);
  return found != receivers_.end() && !found->second->hasFailed() &&
         found->second->onRendezvous(record, descriptor);
}

void Session::doom(const std::string& reason) {
  if (isDoomed()) return;
  doomedAt_ = Clock::now();
  reason_ = reason;
  bool inUse = false;
  forEachChannel([&](const Channel& channel) { inUse |= !channel.hasFailed(); });
  if (inUse) worker_.retire();
}

void Session::onUcxError(ucs_status_t status) {
  if (!isDoomed()) doom(formatted("UCX reports \"%s\"", ucs_status_string(status)));
}

// Nothing more from such a peer can be trusted, so its channels fail without the grace period.
void Session::onProtocolError() {
  doom("it sent a record that makes no sense");
  forEachChannel([](Channel& channel) { channel.onSessionEnded(); });
}

void Session::onPeerGone(const std::string& reason) {
  doom(reason);
  if (!std::exchange(peerGone_, true) && !ended_) reason_ = reason;  // the link knows better than UCX
}

void Session::tend(Clock::time_point now) {
  if (doomedAt_ && now - *doomedAt_ >= kGraceTime) end(true);
  if (ended_ || now < nextInspection_) return;
  nextInspection_ = now + kInspectionInterval;
  if (std::exchange(receivedAtInspection_, received.messages) == received.messages) stash_.trim();
  watchWireUp(now);
  if (worker_.settings().stallWarning.count() > 0) reportStall(now);
}

// UCX waits for ever on a path that drops its packets. That differs from a stopped peer in that pings come
// back.
void Session::watchWireUp(Clock::time_point now) {
  const auto isWaiting = [](const auto& entry) {
    return !entry.second->isOpen() && !entry.second->hasFailed();
  };
  const auto opened = [](const auto& entry) { return entry.second->isOpen(); };
  const size_t open = std::ranges::count_if(receivers_, opened);
  if (std::exchange(openAtInspection_, open) != open || std::ranges::none_of(receivers_, isWaiting)) {
    return pingsAtWireUp_.reset();
  }
  const unsigned pings = links_.front()->ping(now);
  if (!pingsAtWireUp_) pingsAtWireUp_ = pings;
  if (pings - *pingsAtWireUp_ <= worker_.settings().peerTimeout.count()) return;
  doom(
      "its process answers, but nothing from it comes through UCX; check the firewall, the routes and, on "
      "RoCE, NCCL_IB_GID_INDEX");
}

void Session::ping(Clock::time_point now) {
  if (!ended_) links_.front()->ping(now);
}

bool Session::isWorthWaitingFor(Clock::time_point since) {
  const Clock::time_point now = Clock::now();
  if (now - since >= kPromptTime) {
    ping(now);
    worker_.askForRollCall();
  }
  if (links_.front()->silence(now) >= kFarewellTime - kPromptTime) return false;
  if (!unresponsive_ && now - since < kFarewellTime) return true;
  unresponsive_ = true;
  // A slow network must not cost the last messages of a job that is ending well.
  bool orderly = !worker_.device().rdma && !abandoned_;
  forEachChannel([&](const Channel& channel) { orderly = orderly && !channel.hasTransfers(); });
  return orderly && now - since < worker_.settings().peerTimeout;
}

void Session::reportStall(Clock::time_point now) {
  std::optional<Channel::Wait> oldest;
  forEachChannel([&](Channel& channel) {
    if (!channel.hasFailed()) channel.findOldestWait(now, oldest);
  });
  const bool stalled = oldest && now - oldest->since >= worker_.settings().stallWarning;
  if (std::exchange(warnedOfStall_, stalled) || !stalled || !isFirstStallWith(peer_.process, now)) return;
  log::warn(
      "a %s of %u bytes has waited %ld s for %s: %s. This is no error; NCCL_NET_UCX_STALL_WARNING=0 "
      "silences it",
      oldest->request, oldest->size,
      static_cast<long>(std::chrono::floor<std::chrono::seconds>(now - oldest->since).count()),
      description_.c_str(), oldest->cause);
}

void Session::abort(const std::string& reason) {
  doom(reason);
  if (!peerGone_) worker_.retire();
  end(true);
}

void Session::leave() {
  doom("all connections were closed here");
  end(false);
}

void Session::end(bool aborted) {
  if (std::exchange(ended_, true)) return;
  if (!peerGone_) {
    for (const auto& link : links_) link->send(link::Leave{worker_.self().worker, peer_.worker, aborted});
  }
  forEachChannel([](Channel& channel) { channel.onSessionEnded(); });
  for (const auto& flow : flows_) {
    flow->stop();
    flow->endpoint().close();
  }
}

bool Session::isQuiet() {
  return ended_ && operations_ == 0 &&
         std::ranges::all_of(flows_, [](const auto& flow) { return flow->endpoint().isClosed(); });
}

// A session that ended here is kept while the peer may still knock, unless no new connection can come.
bool Session::isSpent() {
  return (peerGone_ || worker_.isRetired()) && senders_.empty() && receivers_.empty() && isQuiet();
}

void Session::warnOfLoss(const char* reason) {
  if (!std::exchange(warnedOfLoss_, true)) log::warn("lost %s: %s", description_.c_str(), reason);
}

}  // namespace nccl_ucx::ucx
