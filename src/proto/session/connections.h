#pragma once

#include <memory>
#include <unordered_map>

#include "proto/connection/receiver.h"
#include "proto/connection/sender.h"
#include "proto/stream/account.h"

namespace nccl_ucx::proto {

// The connections of one session. It makes them in the protocol of their transport, and hands them their
// records.
class Connections {
 public:
  Connections(Peer& peer, stream::CreditBudget& budget) : peer_(peer), budget_(budget) {}

  bool empty() const { return receivers_.empty() && senders_.empty(); }
  // Whether NCCL waits for the peer.
  bool isAwaited() const { return peer_.usage.hasRequests() || !unopened_.empty(); }
  // Null in the direct protocol.
  stream::Account* account() { return account_ ? &*account_ : nullptr; }

  std::unique_ptr<Sender> addSender(std::vector<Rail*> rails, uint32_t id, uint8_t flow);
  std::unique_ptr<Receiver> addReceiver(std::vector<Rail*> rails);
  // For an end that is about to be destroyed.
  void remove(ConnectionEnd& end);

  bool takeWhole(Path& path, const Record& record) {
    ConnectionEnd* end = receivers_.find(record.connection);
    return end && end->takeWhole(path, record);
  }
  void onRecord(Path& path, const Record& record, Bytes body) {
    ConnectionEnd* end = record.toSender ? findSender(record.connection) : receivers_.find(record.connection);
    end ? end->onRecord(path, record, body) : onStrayRecord(path, record);
  }
  void tick();
  void onSessionEnded();
  std::optional<ConnectionEnd::Wait> oldestWait(Duration now);

 private:
  stream::Account& accountOn(Rail& rail);
  ConnectionEnd* findSender(uint32_t id) const;
  void onStrayRecord(Path& path, const Record& record);
  template <class Visitor>
  void forEach(Visitor visit);

  Peer& peer_;
  stream::CreditBudget& budget_;
  std::optional<stream::Account> account_;
  IdTable<ConnectionEnd> receivers_;
  std::unordered_map<uint32_t, ConnectionEnd*> senders_;
  std::vector<Receiver*> unopened_;
  // Of senders that have closed, until the receiver's Close shows that it writes there no more.
  std::unordered_map<uint32_t, std::shared_ptr<void>> exposed_;
  bool hasEnded_ = false;
};

}  // namespace nccl_ucx::proto
