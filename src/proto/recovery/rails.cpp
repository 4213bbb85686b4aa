#include "proto/recovery/rails.h"

#include "base/log.h"
#include "base/text.h"

namespace nccl_ucx::proto {

Rail* Rails::find(const oob::PathName& name) {
  const auto found = std::ranges::find_if(rails_, [&](const Rail& rail) { return rail.has(name); });
  if (found != rails_.end()) return &*found;
  Probe* probe = failover_ ? failover_->findProbe(name) : nullptr;
  return probe ? &probe->rail() : nullptr;
}

std::vector<Rail*> Rails::forConnection(const oob::Accept& accept, bool sends) {
  const auto& [from, to] = routing_;
  std::vector<Link> links;
  for (const auto* list : {&accept.rails, &accept.standby}) {
    for (const oob::RailInfo& ports : *list) {
      Link& link =
          links.emplace_back(sends ? Link{ports.sender, ports.receiver} : Link{ports.receiver, ports.sender});
      // A TCP endpoint to its own worker has a second socket inside UCX, which stays open for late puts.
      if (link.local.isTcp() && from.worker == to.worker) link.local.canPut = false;
    }
  }
  const bool failsOver = links.front().local.failover;
  if (failsOver && !failover_)
    failover_.emplace(peer_, events_, std::pair(from.worker, from.number) < std::pair(to.worker, to.number));
  const uint32_t group = failsOver ? failover_->groupOf(links) : 0;

  std::vector<Rail*> found;
  for (size_t home = 0; home < accept.rails.size(); ++home) {
    const auto& [local, remote] = links[home];
    Rail* rail = find({.localPort = local.index, .remotePort = remote.index, .group = group});
    if (!rail) {
      rail = failsOver ? &rails_.emplace_back(peer_.paths, links, home, group)
                       : &rails_.emplace_back(peer_.paths, std::vector{links[home]}, 0, group);
      if (failsOver) failover_->add(*rail);
      describe();
      log::detail("rail to %s over %s/%s; a round trip takes %ld us", oob::nameOf(peer_.info, remote).c_str(),
                  local.transport.c_str(), local.name.c_str(),
                  static_cast<long>(peer_.paths.roundTrip.count()));
    }
    found.push_back(rail);
  }
  return found;
}

void Rails::describe() {
  const auto list = [&](auto textOf) {
    std::vector<std::string> texts;
    for (const Rail& rail : rails_) {
      if (std::ranges::count(texts, textOf(rail)) == 0) texts.push_back(textOf(rail));
    }
    return joined(texts, "+");
  };
  peer_.description =
      formatted("%.64s (%.128s, process %u) from %s to its %.128s", peer_.info.host.c_str(),
                list([](const Rail& rail) { return rail.remote().ip; }).c_str(), peer_.info.pid,
                list([](const Rail& rail) { return rail.local().name; }).c_str(),
                list([](const Rail& rail) { return rail.remote().name; }).c_str());
}

const Path* Rails::onAddress(const oob::EndpointAddress& frame) {
  const oob::PathName name = frame.path.mirrored();
  Rail* rail = find(name);
  if (!rail) return nullptr;
  if (failover_) failover_->follow(*rail, frame);
  if (frame.epoch != rail->position().epoch) return nullptr;
  Path& path = rail->path(name);
  if (failover_ && path.hasBeenOpen() && frame.attempt > path.attempt()) failover_->onReopened(*rail);
  path.onAddress(frame);
  return &path;
}

void Rails::close(bool countsAsSent) {
  forEachPath([&](Path& path) { path.close(countsAsSent); });
  failover_.reset();
}

}  // namespace nccl_ucx::proto
