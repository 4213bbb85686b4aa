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
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    rails_[rail].address = ticket_.address;
    rails_[rail].channel = workerFor(rail).nextChannel();
    call(rail);
  }
}

bool Attempt::uses(const link::Link& link) const {
  return std::ranges::any_of(rails_, [&](const Rail& rail) { return rail.link.get() == &link; });
}

void Attempt::call(size_t index) try {
  Rail& rail = rails_[index];
  ++rail.calls;
  rail.link = switchboard_.linkTo(rail.address);
  rail.link->ask({ticket_.attempt, static_cast<uint8_t>(index), static_cast<uint8_t>(rails_.size()),
                  ticket_.listener, ticket_.secret, rail.channel, workerFor(index).self(),
                  rail.address != ticket_.address});
} catch (const Error& error) {
  failure_ = error;
}

void Attempt::onWelcome(const link::Welcome& frame) {
  if (frame.rail >= rails_.size() || rails_[frame.rail].sender) return;
  Rail& rail = rails_[frame.rail];
  ucx::Worker& worker = workerFor(frame.rail);
  try {
    const ucx::Worker::Lock lock = worker.lock();
    rail.sender.reset(&worker.sessionWith(frame.from, rail.link).addSender(rail.channel, frame.flow));
  } catch (const Error& error) {
    failure_ = error;
  }
}

void Attempt::onRedirect(const link::Redirect& frame) {
  if (frame.rail >= rails_.size() || rails_[frame.rail].sender) return;
  rails_[frame.rail].address = frame.address;
  call(frame.rail);
}

void Attempt::onRefuse(const link::Refuse& frame) {
  fail(frame.mismatch ? Status::InvalidUsage : Status::Remote, frame.reason.substr(0, 800));
}

void Attempt::onLoss(const link::Link& link, const link::Link::Loss& loss) {
  for (size_t index = 0; index < rails_.size() && !isOver(); ++index) {
    const Rail& rail = rails_[index];
    if (rail.link.get() != &link) continue;
    if (!loss.hungUp || rail.sender || rail.calls >= kMaxCalls) return fail(Status::Remote, loss.reason);
    call(index);
  }
}

void Attempt::fail(Status status, const std::string& reason) {
  if (failure_) return;
  failure_ = Error(status, "cannot connect to " + ticket_.address.text() + " from " +
                               workers_[0]->device().name + ": " + reason);
}

bool Attempt::isOver() const {
  return failure_ || std::ranges::all_of(rails_, [](const Rail& rail) { return rail.sender != nullptr; });
}

ConnectionHandle Attempt::finish() {
  if (failure_) throw Error(*failure_);
  std::vector<ConnectionHandle> senders;
  for (Rail& rail : rails_) {
    static_cast<ucx::Sender&>(*rail.sender).confirm();
    senders.push_back(std::move(rail.sender));
  }
  return bundle(std::move(senders));
}

}  // namespace nccl_ucx::net
