#include "proto/session/connections.h"

#include "proto/direct/receiver.h"
#include "proto/direct/sender.h"
#include "proto/stream/receiver.h"
#include "proto/stream/sender.h"

namespace nccl_ucx::proto {

stream::Account& Connections::accountOn(Rail& rail) {
  return account_ ? *account_ : account_.emplace(peer_, budget_, rail.control());
}

std::unique_ptr<Sender> Connections::addSender(std::vector<Rail*> rails, uint32_t id, uint8_t flow) {
  if (senders_.contains(id))
    throw Error(Status::Remote, "it sent a control message with a value out of range");
  std::unique_ptr<Sender> sender;
  if (Rail& first = *rails.front(); first.local().isDirect()) {
    sender = std::make_unique<direct::Sender>(peer_, std::move(rails), id, flow);
  } else {
    sender = std::make_unique<stream::Sender>(peer_, std::move(rails), id, flow, accountOn(first));
  }
  senders_[id] = sender.get();
  peer_.warnedOfLoss = false;
  return sender;
}

std::unique_ptr<Receiver> Connections::addReceiver(std::vector<Rail*> rails) {
  std::unique_ptr<Receiver> receiver;
  const uint32_t id = receivers_.nextId();
  if (Rail& first = *rails.front(); first.local().isDirect()) {
    receiver = std::make_unique<direct::Receiver>(peer_, std::move(rails), id);
  } else {
    receiver = std::make_unique<stream::Receiver>(peer_, std::move(rails), id, accountOn(first));
  }
  unopened_.push_back(receiver.get());
  receivers_.add(*receiver);
  peer_.warnedOfLoss = false;
  return receiver;
}

void Connections::remove(ConnectionEnd& end) {
  if (end.isSender()) {
    if (std::shared_ptr<void> memory = end.exposedMemory(); memory && !hasEnded_) exposed_[end.id()] = memory;
    senders_.erase(end.id());
  } else {
    std::erase(unopened_, &end);
    receivers_.remove(end.id());
  }
}

ConnectionEnd* Connections::findSender(uint32_t id) const {
  const auto found = senders_.find(id);
  return found == senders_.end() ? nullptr : found->second;
}

// Its connection has been closed here.
void Connections::onStrayRecord(Path& path, const Record& record) {
  if (record.kind == RecordKind::Eager && account_) account_->release(record);
  if (record.kind == RecordKind::Close && record.toSender) exposed_.erase(record.connection);
  if (record.kind == RecordKind::Open)
    path.post({.kind = RecordKind::Close, .toSender = true, .connection = record.connection});
}

template <class Visitor>
void Connections::forEach(Visitor visit) {
  receivers_.forEach(visit);
  for (const auto& [id, sender] : senders_) visit(*sender);
}

void Connections::tick() {
  std::erase_if(unopened_, [](const Receiver* receiver) { return receiver->isOpen(); });
  if (peer_.usage.hasRequests()) forEach([](ConnectionEnd& end) { end.tick(); });
}

void Connections::onSessionEnded() {
  hasEnded_ = true;
  exposed_.clear();
  forEach([](ConnectionEnd& end) { end.onSessionEnded(); });
}

std::optional<ConnectionEnd::Wait> Connections::oldestWait(Duration now) {
  std::optional<ConnectionEnd::Wait> oldest;
  if (peer_.usage.hasRequests()) forEach([&](ConnectionEnd& end) { end.findOldestWait(now, oldest); });
  return oldest;
}

}  // namespace nccl_ucx::proto
