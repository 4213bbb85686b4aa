#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/connection.h"
#include "base/queue.h"
#include "ucx/endpoint.h"
#include "ucx/records.h"

namespace nccl_ucx::ucx {

class Channel;
class Session;

inline constexpr unsigned kActiveMessageId = 0;

// A send whose bytes are all written, but perhaps still in this process.
struct Departure {
  Channel* channel;
  bool* done;
  Departure* next;
};

// The way out through one endpoint, which many channels share. A channel with something to say joins the
// queue and is asked in turn. Small records are packed into one batch; large bodies are written in place.
class Flow {
 public:
  // Up to here, a copy into the batch costs less than a write of its own.
  static constexpr size_t kMaxPackedSize = 16 << 10;

  Flow(Session& session, uint32_t index);

  uint32_t index() const { return index_; }
  Endpoint& endpoint() { return endpoint_; }
  bool keepsOrder() const { return keepsOrder_; }

  void schedule();
  void schedule(Channel& channel);
  void forget(Channel& channel);
  // Writes until nothing is left, or the way is blocked; returns whether it must be called again.
  bool pump();
  // As `pump`, but leaves a batch that has room for more, for a caller that is sure to come back.
  void pack();

  // For Channel::emit. Each returns false, or nothing, if the way is blocked.
  bool append(const Record& record, Bytes body = {}, Bytes moreBody = {});
  // Returns how much of the body went. UCX keeps no hold on it, so an abort has nothing to wait for.
  // Pieces are single packets if the message travels `alone`, so that the receiver copies one while the next
  // is written, or if other channels are waiting their turn.
  std::optional<uint32_t> write(Record record, Bytes body, bool alone);
  // Sends the batch, so that what the caller gives UCX next comes after it.
  bool drain();
  void depart(Departure& departure) { departures_.push(departure); }
  void withdraw(const Departure& departure) { departures_.remove(departure); }
  Envelope envelope();

  // Whether this is an RC flow on which nothing is waiting, so that a channel need not join the queue.
  bool isClear() const { return keepsOrder_ && !scheduled && !batchInFlight_ && !stopped_; }
  // For a clear flow, and a body that fits a batch. Returns whether the record has left already.
  bool sendAlone(const Record& record, Bytes body);

  // A record that goes ahead of the channels' own. Not for the data path.
  void note(const Record& record);

  // Everything written so far has reached the peer once isSynced(nextSync()) holds.
  uint32_t nextSync() const { return syncsSent_ + 1; }
  bool isSynced(uint32_t sync) const { return syncsAnswered_ >= sync; }
  uint32_t sync();
  void onRecord(const Record& record);

  // Puts that a later message could overtake.
  void countLoosePuts(int change);

  void stop() { stopped_ = true; }

  Flow* next = nullptr;
  bool scheduled = false;

 private:
  static void onBatchSent(void* request, ucs_status_t status, void* flow) noexcept;
  static void onError(void* flow, ucp_ep_h endpoint, ucs_status_t status) noexcept;

  bool gather();
  bool appendNotes();
  bool sendBatch();
  bool postBatch();
  bool sendAtOnce(const Envelope& front, Bytes header, Bytes body);
  bool trySend(Bytes header, Bytes body);
  void settleDepartures();
  void fail(ucs_status_t status);
  size_t pieceSize(size_t left, size_t room) const;

  Session& session_;
  const uint32_t index_;
  Endpoint endpoint_;
  const bool keepsOrder_;
  const size_t segment_;
  const size_t batchCapacity_;
  const std::unique_ptr<std::byte[]> batch_;  // an Envelope, then records
  size_t batchSize_ = sizeof(Envelope);
  bool batchInFlight_ = false;
  // On TCP, UCX takes each message at once or not at all. A queued one would start UCX's own handshake, which
  // costs a round trip, and which UCX 1.13 cannot abandon without failing an assertion.
  bool immediate_;
  bool congested_ = false;
  bool stopped_ = false;

  Queue<Channel> channels_;
  Queue<Departure> departures_;
  std::vector<Record> notes_;
  uint32_t syncsSent_ = 0;
  uint32_t syncsAnswered_ = 0;
  uint32_t syncToAnswer_ = 0;
  int loosePuts_ = 0;
};

}  // namespace nccl_ucx::ucx
