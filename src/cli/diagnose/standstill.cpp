// When nothing moves, each rank's oldest request points to the peer that it waits for.

#include <span>

#include "cli/diagnose/names.h"
#include "cli/diagnose/rules.h"
#include "cli/host/units.h"

namespace nccl_ucx::cli::diagnose {
namespace {

constexpr size_t kMostInCycle = 8;

bool isStuck(const Rank& rank) {
  return !rank.hasMoved && rank.oldest && rank.oldest->seconds >= kStuckSeconds;
}

class Standstill {
 public:
  explicit Standstill(const Model& model) : model_(model), visited_(model.ranks.size()) {
    for (uint32_t i = 0; i < model.ranks.size(); ++i) {
      const Rank& rank = model.ranks[i];
      if (rank.isSeen) machines_[rank.machine].names.push_back(shortNameOf(rank));
      if (isStuck(rank)) machines_[rank.machine].stuck = i;
      if (!isStuck(rank) && !rank.hasMoved && rank.oldest) machines_[rank.machine].hasNewWait = true;
    }
  }

  // Empty if the waits lead to a rank that moves, or to one that was met before.
  std::optional<Finding> follow(uint32_t start) {
    std::vector<uint32_t> chain;
    uint32_t end = start;
    for (; isStuck(model_.ranks[end]) && !visited_[end]; end = next(end)) {
      visited_[end] = true;
      chain.push_back(end);
    }
    if (chain.empty()) return std::nullopt;
    if (const auto first = std::ranges::find(chain, end); first != chain.end())
      return deadlock({first, chain.end()});
    const Rank& last = model_.ranks[end];
    if (isStuck(last) || (last.isSeen && last.hasMoved)) return std::nullopt;
    // Ranks come to a halt one after another, so the wait may yet prove to lead on from there.
    if (last.isSeen && machines_[last.machine].hasNewWait) return std::nullopt;
    const Rank& waiter = model_.ranks[chain.back()];
    const std::string wait = nameOf(waiter) + formatted(" has waited %.0f s to ", waiter.oldest->seconds) +
                             (waiter.oldest->isSend ? "send to " : "receive from ") + nameOf(last);
    const auto finding = [&](Kind kind, const std::string& text) {
      return Finding{kind, wait + text, {end}, {}, waiter.oldest->seconds};
    };
    if (!last.isSeen)
      return finding(Kind::UnseenPeer,
                     ", which was not looked at. It takes all the job's hosts to follow the wait");
    const std::vector<std::string>& beside = machines_[last.machine].names;
    return finding(beside.size() > 1 ? Kind::LateHost : Kind::LateRank,
                   ", which has posted nothing. " +
                       (beside.size() > 1 ? "One of " + someOf(beside, 16) : "It") +
                       " has left the others' sequence of calls, as when its input runs out, or is stuck in "
                       "its own work");
  }

 private:
  struct Machine {
    std::vector<std::string> names;
    std::optional<uint32_t> stuck;
    bool hasNewWait = false;
  };

  // A peer that has posted nothing may be waiting, over NVLink, for a rank beside it that is stuck.
  uint32_t next(uint32_t rank) {
    const uint32_t number = model_.ranks[rank].oldest->peer;
    const Rank& peer = model_.ranks[number];
    const bool mayWaitUnseen =
        peer.isSeen && !peer.hasMoved && !isStuck(peer) && peer.machine != model_.ranks[rank].machine;
    return mayWaitUnseen ? machines_[peer.machine].stuck.value_or(number) : number;
  }

  Finding deadlock(std::span<const uint32_t> cycle) {
    std::vector<std::string> names;
    std::vector<std::string> idle;
    for (const uint32_t rank : cycle) {
      if (names.size() < kMostInCycle) names.push_back(nameOf(model_.ranks[rank]));
      if (const uint32_t peer = model_.ranks[rank].oldest->peer; peer != next(rank))
        idle.push_back(shortNameOf(model_.ranks[peer]));
    }
    if (cycle.size() > kMostInCycle) names.push_back(grouped(cycle.size() - kMostInCycle) + " more in turn");
    return {Kind::Deadlock,
            "ranks wait for each other, over links that work: " + joined(names, " waits for ") +
                ", which waits for the first. Check that all make the same calls, in the same order and with "
                "the same counts" +
                (idle.empty() ? ""
                              : ". The waits pass through " + someOf(idle, 16) +
                                    ", any of which may instead have stopped calling NCCL"),
            {cycle[0]}};
  }

  const Model& model_;
  std::vector<bool> visited_;
  std::map<uint32_t, Machine> machines_;
};

}  // namespace

void followWaits(const Model& model, Findings& findings) {
  if (std::ranges::any_of(findings, [](const Finding& each) { return each.kind != Kind::Failover; }) ||
      std::ranges::none_of(model.ranks, isStuck))
    return;
  Standstill standstill(model);
  for (uint32_t rank = 0; rank < model.ranks.size(); ++rank) {
    if (std::optional<Finding> finding = standstill.follow(rank)) findings.push_back(std::move(*finding));
  }
}

}  // namespace nccl_ucx::cli::diagnose
