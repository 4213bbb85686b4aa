#pragma once

#include <array>

#include "cli/diagnose/model.h"

namespace nccl_ucx::cli::diagnose {

// The gravest first.
enum class Kind : uint8_t {
  LostPeer,
  NoCarrier,
  StoppedRank,
  DeadPort,
  DeadLink,
  AbsentRank,
  WaitingToConnect,
  StarvedRank,
  LossyPort,
  LossyLink,
  LossyNetwork,
  SlowPort,
  SlowLink,
  LateRank,
  LateHost,
  Deadlock,
  UnseenPeer,
  Failover
};

struct KindName {
  const char* name;  // for scripts, to which it is a promise
  const char* title;
};

inline constexpr auto kKinds = std::to_array<KindName>({{"lostPeer", "Lost peer"},
                                                        {"noCarrier", "No carrier"},
                                                        {"stoppedRank", "Stopped rank"},
                                                        {"deadPort", "Dead port"},
                                                        {"deadLink", "Dead link"},
                                                        {"absentRank", "Absent rank"},
                                                        {"waitingToConnect", "Waiting to connect"},
                                                        {"starvedRank", "Starved rank"},
                                                        {"lossyPort", "Lossy port"},
                                                        {"lossyLink", "Lossy link"},
                                                        {"lossyNetwork", "Lossy network"},
                                                        {"slowPort", "Slow port"},
                                                        {"slowLink", "Slow link"},
                                                        {"lateRank", "Late rank"},
                                                        {"lateHost", "Late host"},
                                                        {"deadlock", "Deadlock"},
                                                        {"unseenPeer", "Unseen peer"},
                                                        {"failover", "Failover"}});
static_assert(kKinds.size() == static_cast<size_t>(Kind::Failover) + 1);

// Something that holds a job up. It is about a link, from one end to another, or about one end alone.
struct Finding {
  Kind kind;
  std::string text;  // what was observed, and what to try
  End from;
  std::optional<End> to{};
  double severity = 0;            // orders those of one kind
  std::vector<uint32_t> flows{};  // the slow or lossy ones, worst first
};

inline const KindName& namesOf(Kind kind) {
  return kKinds.at(static_cast<size_t>(kind));
}

}  // namespace nccl_ucx::cli::diagnose
