#include "ucx/p2p/connection_end.h"

#include <algorithm>

#include "base/log.h"

namespace nccl_ucx::ucx::p2p {

ConnectionEnd::ConnectionEnd(IdTable<ConnectionEnd>& ends, Peer& peer, std::vector<Rail*> rails)
    : peer_(peer),
      rails_(std::move(rails)),
      direct_(rails_.front()->local().direct),
      canPut_(std::ranges::all_of(rails_,
                                  [](Rail* rail) { return rail->local().canPut && rail->remote().canPut; })),
      ends_(ends),
      id_(ends.add(*this)),
      isTcp_(rails_.front()->local().isTcp()),
      failsOver_(rails_.front()->local().failover) {
  for (const Rail* rail : std::span(rails_).first(failsOver_ ? 1 : rails_.size())) {
    for (const Link& link : rail->position().links) links_.push_back(&link);
  }
}

ConnectionEnd::~ConnectionEnd() {
  ends_.remove(id_);
}

// A socket needs no registration.
Memory& ConnectionEnd::withoutRegistration(Registration* registration, size_t size) {
  if (size == 0 || (isTcp_ && !registration)) return unregistered_;
  throw Error(Status::InvalidArgument, registration ? "a buffer has a memory handle that does not cover it"
                                                    : "a buffer has no memory handle");
}

void ConnectionEnd::post(Record record, Bytes body) {
  record.connection = remoteId_;
  record.body = body.size();
  controlPath().post(record, body);
}

void ConnectionEnd::sendClose(uint32_t records) {
  if (remoteId_ != 0 && !std::exchange(closeSent_, true)) post({.kind = RecordKind::Close, .value = records});
}

void ConnectionEnd::end(State cause) {
  if (isActive()) state_ = cause;
  onEnded();
}

void ConnectionEnd::onSessionEnded() {
  sessionEnded_ = true;
  end(State::SessionEnded);
}

void ConnectionEnd::failOverrun(uint32_t messageSize, uint32_t bufferSize) {
  const Record notice{.kind = RecordKind::Overrun, .size = messageSize, .value = bufferSize};
  post(notice);
  onOverrun(notice);
}

void ConnectionEnd::onOverrun(const Record& record) {
  if (!isActive()) return;
  overrunMessage_ = record.size;
  overrunBuffer_ = record.value;
  end(State::Overrun);
}

void ConnectionEnd::rejectRecord() {
  throw Error(Status::Remote, "it sent a malformed packet");
}

Status ConnectionEnd::reportFailure() {
  const char* peer = peer_.description.c_str();
  if (state_ == State::SessionEnded || state_ == State::PeerClosed) {
    const bool isLocal = state_ == State::SessionEnded && peer_.failureStatus == Status::System;
    const char* reason = state_ == State::SessionEnded
                             ? peer_.failure.c_str()
                             : "it closed the connection before a transfer was done";
    // NCCL never clears a plugin's error, and ncclCommShrink would then fail on every rank that is left.
    const bool waits = !isLocal && peer_.settings.onPeerLoss == OnPeerLoss::Wait;
    if (!std::exchange(peer_.warnedOfLoss, true)) {
      ++peer_.errors;
      log::warn("%s %s: %s%s", isLocal ? "a failure on this host ended the connections with" : "lost", peer,
                reason, waits ? ". Its requests stay pending (NCCL_NET_UCX_ON_PEER_LOSS=wait)" : "");
    }
    return isLocal ? Status::System : waits ? Status::Ok : Status::Remote;
  }
  const bool first = !std::exchange(reported_, true);
  peer_.errors += first;
  if (first && state_ == State::Overrun) {
    log::warn(
        "a send of %u bytes does not fit its receive of %u bytes, on the connection with %s; check that all "
        "ranks pass the same counts, and register their buffers in the same way",
        overrunMessage_, overrunBuffer_, peer);
  } else if (first) {
    log::warn("the connection with %s was aborted: memory was deregistered during a transfer", peer);
  }
  return Status::InvalidUsage;
}

void ConnectionEnd::noteWait(Clock::time_point& firstSeen, Wait wait, std::optional<Wait>& oldest) {
  if (firstSeen == Clock::time_point{}) firstSeen = wait.since;
  wait.since = firstSeen;
  if (!oldest || wait.since < oldest->since) oldest = wait;
}

}  // namespace nccl_ucx::ucx::p2p
