#include "net/attempt.h"

#include <algorithm>

#include "ucx/sender.h"

namespace nccl_ucx::net {
namespace {

// A listener that is crowded with strangers, or has waited long for our first word, hangs up.
constexpr unsigned kMaxCalls = 8;

}  // namespace

Attempt::Attempt(uintptr_t context, const link::Ticket& ticket, Workers workers,
                 link::Switchboard& switchboard)
    : context_(context),
      ticket_(ticket),
      workers_(std::move(workers)),
      switchboard_(switchboard),
      rails_(std::max<size_t>(ticket.rails, workers_.size())) {
  for (size_t rail = 0; rail < rails_.size(); ++rail) channels_.push_back(workerFor(rail).nextChannel());
  call();
}

void Attempt::call() {
  ++calls_;
  link_ = switchboard_.linkTo(ticket_.address);
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    link_->ask({ticket_.attempt, static_cast<uint8_t>(rail), static_cast<uint8_t>(rails_.size()),
                ticket_.listener, ticket_.secret, channels_[rail], workerFor(rail).self()});
  }
}

void Attempt::onWelcome(const link::Welcome& frame) {
  if (frame.rail >= rails_.size() || rails_[frame.rail]) return;
  ucx::Worker& worker = workerFor(frame.rail);
  try {
    const ucx::Worker::Lock lock = worker.lock();
    rails_[frame.rail].reset(
        &worker.sessionWith(frame.from, link_).addSender(channels_[frame.rail], frame.flow));
    worker.pump();
  } catch (const Error& error) {
    failure_ = error;
  }
}

void Attempt::onRefuse(const link::Refuse& frame) {
  fail(frame.mismatch ? Status::InvalidUsage : Status::Remote, frame.reason.substr(0, 800));
}

void Attempt::onLoss(const link::Link::Loss& loss) {
  if (isOver()) return;
  const bool unanswered = std::ranges::none_of(rails_, [](const auto& rail) { return rail != nullptr; });
  if (!loss.hungUp || !unanswered || calls_ == kMaxCalls) return fail(Status::Remote, loss.reason);
  try {
    call();
  } catch (const Error& error) {
    failure_ = error;
  }
}

void Attempt::fail(Status status, const std::string& reason) {
  if (failure_) return;
  failure_ = Error(status, "cannot connect to " + ticket_.address.text() + " from " +
                               workers_[0]->device().name + ": " + reason);
}

bool Attempt::isOver() const {
  return failure_ || std::ranges::all_of(rails_, [](const auto& rail) { return rail != nullptr; });
}

ConnectionHandle Attempt::finish() {
  if (failure_) throw Error(*failure_);
  return bundle(std::move(rails_));
}

}  // namespace nccl_ucx::net
