#include "proto/connection/connection_end.h"

#include "base/log.h"

namespace nccl_ucx::proto {

ConnectionEnd::ConnectionEnd(Peer& peer, std::vector<Rail*> rails, uint32_t id, bool isSender)
    : peer_(peer),
      rails_(std::move(rails)),
      control_(rails_.front()->control()),
      id_(id),
      isSender_(isSender),
      isTcp_(rails_.front()->isTcp()) {
  // Under failover each rail has all the links.
  for (const Rail* rail : std::span(rails_).first(failsOver() ? 1 : rails_.size())) {
    for (const Link& link : rail->position().links) links_.push_back(&link);
  }
}

ConnectionEnd::~ConnectionEnd() {
  if (isPolled) peer_.polled.remove(*this);
}

// A socket needs no registration.
Memory& ConnectionEnd::withoutRegistration(Registration* registration, size_t size) {
  if (size == 0 || (isTcp_ && !registration)) return unregistered_;
  throw Error(Status::InvalidArgument, registration ? "a buffer has a memory handle that does not cover it"
                                                    : "a buffer has no memory handle");
}

void ConnectionEnd::post(Record record, Bytes body) {
  record.toSender = !isSender_;
  record.connection = id_;
  record.body = body.size();
  control_.post(record, body);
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
  overrun_ = record;
  end(State::Overrun);
}

Status ConnectionEnd::reportFailure() {
  const char* peer = peer_.description.c_str();
  if (state_ == State::SessionEnded || state_ == State::PeerClosed) {
    const bool isLocal = state_ == State::SessionEnded && peer_.failure.status == Status::System;
    // NCCL never clears a plugin's error, and ncclCommShrink would then fail on every rank that is left.
    const bool waits = !isLocal && peer_.settings().onPeerLoss == OnPeerLoss::Wait;
    if (!std::exchange(peer_.warnedOfLoss, true)) {
      ++peer_.usage.errors;
      const Failure closed{.reason = "it closed the connection before a transfer was done"};
      log::warn("%s%s", (state_ == State::SessionEnded ? peer_.failure : closed).text(peer).c_str(),
                waits ? ". Its requests stay pending (NCCL_NET_UCX_ON_PEER_LOSS=wait)" : "");
    }
    return isLocal ? Status::System : waits ? Status::Ok : Status::Remote;
  }
  const bool first = !std::exchange(reported_, true);
  peer_.usage.errors += first;
  if (first && state_ == State::Overrun) {
    log::warn(
        "a send of %u bytes does not fit its receive of %u bytes, on the connection with %s; check that all "
        "ranks pass the same counts, and register their buffers in the same way",
        overrun_.size, overrun_.value, peer);
  } else if (first) {
    log::warn("the connection with %s was aborted: memory was deregistered during a transfer", peer);
  }
  return Status::InvalidUsage;
}

void ConnectionEnd::noteWait(Duration& firstSeen, Wait wait, std::optional<Wait>& oldest) {
  if (firstSeen == Duration()) firstSeen = wait.since;
  wait.since = firstSeen;
  if (!oldest || wait.since < oldest->since) oldest = wait;
}

}  // namespace nccl_ucx::proto
