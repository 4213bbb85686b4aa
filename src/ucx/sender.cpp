#include "ucx/sender.h"

namespace nccl_ucx::ucx {
namespace {

// Sends that complete at once need no poll, but the peer's news must get in now and then.
constexpr unsigned kMaxSendsWithoutPoll = 256;

}  // namespace

Sender::Sender(Session& session, Flow& flow, uint32_t number)
    : Channel(session, flow, number, RecordKind::SenderClosed), packsSends_(!worker().device().rdma) {
  flow_.note({.kind = RecordKind::Open, .channel = number});
  oweDelivery();
}

void Sender::confirm() {
  const Worker::Lock lock = worker().lock();
  flow_.note({.kind = RecordKind::Taken, .channel = number()});
  oweDelivery();
  worker().pump();
}

Status Sender::test(Request& request, bool& done, int* sizes) {
  const auto lock = worker().lockToTransfer();
  Send& send = static_cast<Send&>(request);
  if (!send.isDone() && packsSends_) hurry(send);
  if (!send.isDone() || ++sendsSincePoll_ > kMaxSendsWithoutPoll) {
    sendsSincePoll_ = 0;
    worker().progress();
  }
  worker().markActive();
  done = send.isDone();
  if (!done) {
    // A receiver can close before this side has seen its put complete.
    const bool mayComplete = send.departed && !session_.isDoomed();
    return hasFailed() && !mayComplete ? reportFailure() : Status::Ok;
  }
  if (sizes) *sizes = static_cast<int>(send.record().total);
  session_.sent.count(send.record().size, send.record().total);
  --send.memory->transfers;
  if (newest_ == &send) newest_ = nullptr;
  sends_.release(send);
  return Status::Ok;
}

// NCCL is sure to test a later send, so an earlier one is done once it is in the batch, and a steady stream
// fills whole batches. The last send is done only when all has left.
void Sender::hurry(Send& send) {
  if (newest_ && newest_ != &send && !hasFailed()) {
    if (send.state != Send::State::Written) flow_.pack();
    if (send.state == Send::State::Written) {
      flow_.withdraw(send.departure);
      send.departed = true;
      return;
    }
  }
  worker().pump();
}

Channel::Output Sender::emit() {
  if (ready_.empty()) return Output::Done;
  oweDelivery();
  // Taken off first, since `advance` may put the send on a queue again.
  Send& send = ready_.pop();
  const Output output = advance(send);
  if (output != Output::Done) ready_.pushFront(send);
  return output == Output::Done && !ready_.empty() ? Output::More : output;
}

Channel::Output Sender::stream(Send& send) {
  const Record more{.kind = RecordKind::More, .channel = number()};
  const Bytes rest(send.data + send.written, send.record().size - send.written);
  const std::optional<uint32_t> written = flow_.write(send.written == 0 ? send.record() : more, rest, alone_);
  if (!written) return Output::Blocked;
  send.state = Send::State::Streaming;
  send.written += *written;
  if (*written < rest.size()) return Output::More;
  depart(send);
  return Output::Done;
}

void Sender::depart(Send& send) {
  send.state = Send::State::Written;
  send.departure = {this, &send.departed, nullptr};
  flow_.depart(send.departure);
}

void Sender::onRefused(Send& send, ucs_status_t status) {
  send.operations = UINT8_MAX;  // never done
  session_.onUcxError(status);
}

bool Sender::untrack(Send& send, void* request, ucs_status_t status) {
  ucp_request_free(request);
  countOperations(-1);
  if (status != UCS_OK) {
    session_.onUcxError(status);
    return false;
  }
  --send.operations;
  return true;
}

void Sender::onRecord(const Record& record, Bytes body) {
  if (record.kind == RecordKind::Overrun) return failOverrun(record.total, record.size);
  if (record.kind != RecordKind::ReceiverClosed) {
    if (!onReply(record, body)) session_.onProtocolError();
    return;
  }
  // It may have closed because these arrived.
  sends_.forEach([](Send& send) { send.departed |= send.state == Send::State::Written; });
  fail(Failure::PeerClosed);
}

void Sender::onFailure() {
  ready_.clear();
}

void Sender::findOldestWait(Clock::time_point now, std::optional<Wait>& oldest) {
  sends_.forEach([&](Send& send) {
    if (send.isDone()) return;
    const bool unmatched = send.state == Send::State::Waiting ||
                           (send.state == Send::State::InUcx && send.record().kind == RecordKind::Offer);
    const char* cause = unmatched ? "the receiver has not posted a receive for it"
                                  : "the receiver, or the network, is not taking the data";
    noteWait(send.firstSeen, now, {now, "send", send.record().total, cause}, oldest);
  });
}

}  // namespace nccl_ucx::ucx
