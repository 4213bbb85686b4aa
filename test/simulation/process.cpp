#include "simulation/process.h"

namespace nccl_ucx::test::sim {

Process::Process(Network& network, Nics::Registry& registry, int index, const Settings& settings,
                 size_t workerCount)
    : control(network, runner, settings.peerTimeoutOn(true) / 5 + 3s,
              std::bind_front(&Process::onFrame, this)),
      context(network.dice.any<uint64_t>(), 256 << 10, network.timeline),
      network_(network),
      index_(index),
      settings_(settings) {
  every(1ms * network.dice.below(100), runner, [this] {
    context.peers.tick(control);
    control.tick();
    onEvent();
  });
  while (workers.size() < workerCount) {
    Worker& worker = workers.emplace_back(*this, registry);
    worker.engine.emplace(network.dice.any<uint64_t>(), worker.nics, worker.nics.landings, settings, context);
    worker.nics.onPacket = [&worker](Bytes packet) { worker.engine->onPacket(packet); };
    worker.nics.onEvent = [this, &worker] {
      worker.engine->pollAll();
      worker.engine->pump();
      worker.engine->onIdle();
      onEvent();
    };
    every(1ms * network.dice.below(100), worker.nics.thread, [&worker] {
      worker.engine->tick();
      worker.nics.onEvent();
    });
  }
}

void Process::every(Duration interval, Runner& thread, const Event& event) {
  network_.timeline.after(interval, [this, &thread, event] {
    if (thread.runs()) event();
    every(proto::kTick + 1us * network_.dice.below(2000), thread, event);
  });
}

oob::PeerInfo Process::describe() const {
  return {.key = context.peers.key(),
          .host = "host" + std::to_string(index_),
          .controlAddresses = addresses,
          .credits = proto::stream::ReceiveWindow::initialFor(settings_.eagerWindow)};
}

void Process::onFrame(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel) {
  if (context.peers.onFrame(frame, channel)) return;
  const oob::Routing* routing = oob::sessionRoutingOf(frame);
  if (!routing) return onHandshake(frame, channel);
  for (Worker& worker : workers) {
    if (!worker.engine || worker.engine->worker() != routing->to.worker) continue;
    return worker.nics.thread.whenRunning([&worker, frame, channel] {
      worker.engine->onFrame(frame, channel);
      worker.nics.onEvent();
    });
  }
  if (!std::holds_alternative<oob::Disconnect>(frame))
    channel->send(oob::Disconnect{routing->reversed(), {}});
}

void Process::kill() {
  runner.end();
  control.closeAll();
}

}  // namespace nccl_ucx::test::sim
