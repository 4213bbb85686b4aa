#include "simulation/network.h"

namespace nccl_ucx::test::sim {

void Network::add(const std::shared_ptr<Flow>& flow) {
  std::erase_if(flows_, [](const auto& each) { return each.expired(); });
  flows_.push_back(flow);
}

std::vector<std::shared_ptr<Flow>> Network::flowsThat(const std::function<bool(const Flow&)>& fit) {
  std::vector<std::shared_ptr<Flow>> found;
  for (const auto& weak : flows_) {
    if (auto flow = weak.lock(); flow && fit(*flow)) found.push_back(std::move(flow));
  }
  return found;
}

Duration Network::anyDelay() {
  return roundTrip / 2 + 1us * dice.below(dice.below(20) == 0 ? 5000 : 50);
}

void Network::mayRefuse() const {
  if (refusesEndpoints && dice.below(4) == 0) throw Error(Status::Remote, "simulated refusal");
}

bool Network::isCut(const Flow& flow) const {
  const auto found = cuts_.find(flow.port);
  return flow.isForgotten || (found != cuts_.end() && found->second != Cut::LargePackets) ||
         (flow.isControl && cuts_.contains(kControlPort));
}

// A control socket needs both ways, for its acknowledgements.
bool Network::passes(Flow& flow, int from, size_t size) {
  constexpr size_t kSmallMtu = 1400;
  flow.isForgotten |= timeline.now() - std::exchange(flow.lastUse, timeline.now()) > idleLimit;
  if (flow.isControl || flow.isForgotten) return !isCut(flow);
  const auto found = cuts_.find(flow.port);
  if (found == cuts_.end()) return true;
  if (found->second == Cut::LargePackets) return size <= kSmallMtu;
  return found->second == (from == 0 ? Cut::FromSecond : Cut::FromFirst);
}

Duration Network::retryAfter(Duration heldFor, bool isTcp) const {
  return isTcp && backsOff_ ? std::min<Duration>(heldFor + roundTrip + 200ms, 2min)
                            : std::clamp<Duration>(heldFor / 50, 20ms, 200ms);
}

void Network::cut(int port, Cut how) {
  cuts_[port] = how;
  for (const auto& flow : flowsThat([&](const Flow& each) { return isCut(each); })) flow->onCut();
}

bool Network::breakEndpoint() {
  for (auto flows = flowsThat([](const Flow& each) { return !each.isControl; }); !flows.empty();
       flows.pop_back()) {
    std::swap(flows[dice.below(flows.size())], flows.back());
    if (flows.back()->breakOff()) return true;
  }
  return false;
}

void Network::forgetEndpoint() {
  const auto flows = flowsThat([](const Flow& each) { return !each.isControl; });
  if (!flows.empty()) flows[dice.below(flows.size())]->isForgotten = true;
}

void Network::reset(int port) {
  for (const auto& flow : flowsThat([&](const Flow& each) { return each.port == port; })) flow->breakOff();
}

void Network::resetControlSockets() {
  for (const auto& flow : flowsThat(&Flow::isControl)) flow->breakOff();
}

void Network::forgetControlSockets() {
  for (const auto& flow : flowsThat(&Flow::isControl)) flow->isForgotten = true;
}

}  // namespace nccl_ucx::test::sim
