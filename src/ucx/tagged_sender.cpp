#include "ucx/tagged_sender.h"

namespace nccl_ucx::ucx {
namespace {

uint32_t largestCopied(const Session& session) {
  constexpr uint32_t kLargestOnRdma = 16 << 10;
  // A sender cannot know whether its bytes are bound for a GPU, which the CPU must not touch.
  if (session.worker().self().offersGpu || session.peer().offersGpu) return 0;
  return session.worker().device().canPut ? kLargestOnRdma : UINT32_MAX;
}

}  // namespace

TaggedSender::TaggedSender(Session& session, Flow& flow, uint32_t number)
    : Sender(session, flow, number), largestCopied_(largestCopied(session)) {}

Status TaggedSender::send(const Part& part, Request*& request) {
  return post(part, request, [this](Send& send) { start(send); });
}

void TaggedSender::start(Send& send) {
  const uint32_t size = send.record().size;
  send.record().sequence = sequence_++;
  makeReady(send);
  // Credits may be waiting unread.
  if (size <= largestCopied_ && !session_.hasCredits(Stash::creditsFor(size))) worker().progress();
}

Channel::Output TaggedSender::advance(Send& send) {
  if (send.state != Send::State::New) return stream(send);
  Record& record = send.record();
  if (record.size > largestCopied_) return startRendezvous(send);
  const uint32_t credits = Stash::creditsFor(record.size);
  if (session_.hasCredits(credits)) {
    record.kind = RecordKind::Message;
    const Output output = stream(send);
    if (output != Output::Blocked) session_.spendCredits(credits);
    return output;
  }
  record.kind = RecordKind::Offer;
  record.slot = sends_.indexOf(send);
  if (!flow_.append(record)) return Output::Blocked;
  send.state = Send::State::Waiting;
  return Output::Done;
}

bool TaggedSender::onReply(const Record& record, Bytes) {
  Send* send = sends_.find(record.slot);
  if (record.kind != RecordKind::Want || !send || send->state != Send::State::Waiting) return false;
  send->state = Send::State::Matched;
  send->record().kind = RecordKind::Fill;
  send->record().slot = static_cast<uint16_t>(record.sequence);
  makeReady(*send);
  return true;
}

Channel::Output TaggedSender::startRendezvous(Send& send) {
  if (!flow_.drain()) return Output::Blocked;
  send.state = Send::State::InUcx;
  send.record().kind = RecordKind::Offer;
  send.heading.envelope = flow_.envelope();
  ucp_request_param_t params;
  params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  params.flags = UCP_AM_SEND_FLAG_RNDV;
  params.cb.send = onRendezvousDone;
  params.user_data = &send;
  describeMemory(params, send.memory->region.get());
  send.departed = track(send, ucp_am_send_nbx(flow_.endpoint().get(), kActiveMessageId, &send.heading,
                                              sizeof send.heading, send.data, send.record().size, &params));
  return Output::Done;
}

void TaggedSender::onRendezvousDone(void* request, ucs_status_t status, void* argument) noexcept {
  Send& send = *static_cast<Send*>(argument);
  auto& self = *static_cast<TaggedSender*>(send.owner);
  // UCX also reports success for a message that a closed receiver threw away.
  send.departed = self.untrack(send, request, status) && !self.hasFailed();
}

}  // namespace nccl_ucx::ucx
