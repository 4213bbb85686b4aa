#include "proto/stream/account.h"

#include "proto/stream/sender.h"

namespace nccl_ucx::proto::stream {

Account::Account(Peer& peer, CreditBudget& budget, Path& control)
    : peer_(peer),
      control_(control),
      credits_(peer.info.credits),
      window_(peer.settings().eagerWindow, budget, peer.paths.credits),
      unexpected_(window_.largest()) {}

bool Account::spend(uint32_t credits) {
  if (credits_.spend(credits)) return true;
  isStarved_ = true;
  if (credits_.takeTurnToRequest()) control_.post({RecordKind::CreditRequest});
  return false;
}

void Account::wakeSenders() {
  for (Sender* sender : senders_) sender->startEagerSends();
}

void Account::release(const Record& eager) {
  hasReceived_ = true;
  window_.release(creditsFor(eager.value));
  if (!window_.isUpdateDue()) return;
  window_.growModestly();
  control_.post({RecordKind::Credit});
  window_.markAnnounced();
}

void Account::onRecord(const Record& record) {
  if (record.kind == RecordKind::CreditReturn) window_.shrink(record.value);
  if (record.kind != RecordKind::CreditRequest) return;
  window_.grow();
  if (window_.hasNews()) control_.post({RecordKind::Credit});
}

void Account::inspect(Duration now) {
  // A window takes several round trips to open again, so a sender keeps its credits through a pause this
  // long.
  constexpr int kIdleRoundTrips = 32;
  if (!std::exchange(hasReceived_, false)) unexpected_.trim();
  if (now >= nextReturn_) {
    nextReturn_ = now + kIdleRoundTrips * peer_.paths.roundTrip;
    if (const uint32_t unused = credits_.takeUnused())
      control_.post({.kind = RecordKind::CreditReturn, .value = unused});
  }
  if (!window_.hasNews()) return;
  control_.post({RecordKind::Credit});
  window_.markAnnounced();
}

}  // namespace nccl_ucx::proto::stream
