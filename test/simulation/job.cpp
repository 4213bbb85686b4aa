#include "simulation/job.h"

#include "base/scoped.h"
#include "base/text.h"
#include "unit/ensure.h"

namespace nccl_ucx::test::sim {

using Outcome = Stream::Outcome;

Setup Setup::any(Dice& dice) {
  Setup setup;
  setup.fabric = dice.pick({Fabric::Tcp, Fabric::Tcp, Fabric::Tcp, Fabric::Rc, Fabric::Rc, Fabric::Ud});
  setup.ports = dice.pick({1, 1, 2, 3});
  setup.width = dice.pick<oob::Width>({{}, {}, {0, 3}, {1, 1}, {2, 2}});
  setup.workers = dice.pick({1, 1, 3});
  setup.roundTrip = dice.pick({10us, 5000us});
  setup.settings = parseSettings({});
  setup.settings.flows = 1 + dice.below(3);
  setup.settings.eagerWindow = dice.pick({64 << 10, 1 << 20});
  setup.settings.peerTimeout = std::chrono::seconds(dice.pick({4, 10}));
  setup.settings.compression = dice.pick({Compression::Auto, Compression::On, Compression::Off});
  return setup;
}

std::string Setup::text() const {
  constexpr std::array kFabrics{"TCP", "RC", "UD"};
  return formatted("%s, %d ports%s, %u paths on %u helpers, %zu workers, %ld us, timeout %ld s%s",
                   kFabrics[static_cast<int>(fabric)], ports, hasStandby ? " and a standby" : "",
                   width.total(), width.helpers, workers, static_cast<long>(roundTrip.count()),
                   proto::secondsOf(peerTimeout()), settings.failover ? ", failover" : "");
}

Job::Job(Dice& dice, const Setup& setup)
    : dice_(dice), setup_(setup), network_(dice, setup.fabric, setup.roundTrip) {
  const bool isTcp = setup.fabric == Fabric::Tcp;
  network_.nicsMayDie = setup.settings.failover && !isTcp;
  for (const int index : {0, 1}) {
    Process& host = hosts_.emplace_back(network_, registry_, index, setup_.settings, setup.workers);
    host.onHandshake = std::bind_front(&Job::onHandshake, this);
    host.onEvent = [this, index] { callAfter(index, 1us * dice_.below(30)); };
    // Under failover, TCP's control sockets share the fate of the links.
    const bool sharesLinks = isTcp && setup.settings.failover;
    for (int port = 0; port < (sharesLinks ? setup.links() : 1); ++port)
      host.addresses.push_back({.port = static_cast<uint16_t>(sharesLinks ? port : Network::kControlPort)});
  }
  for (const int index : {0, 1}) hosts_[index].control.other = &hosts_[1 - index].control;
  registry_.onPut = [this, isTcp](const std::byte* target, size_t size) {
    const uint32_t largestPolled = isTcp ? setup_.settings.largestPolled() : 0;
    ensure(std::ranges::any_of(
               streams_, [&](const Stream& each) { return each.takesPut(target, size, largestPolled); }),
           "a put landed outside every message and every ring");
  };
}

Job::~Job() {  // NOLINT(bugprone-exception-escape): that would end the tests, and rightly
  for (const int host : {0, 1}) kill(host);
}

oob::PortInfo Job::portInfo(int port) const {
  constexpr std::array kTransports{"tcp", "rc_verbs", "ud_verbs"};
  constexpr std::array kSegments{66000U, 447U, 4088U};
  oob::PortInfo info;
  info.index = port;
  info.name = "port" + std::to_string(port);
  info.transport = kTransports[static_cast<int>(setup_.fabric)];
  info.canPut = setup_.fabric != Fabric::Ud;
  if (info.canPut) info.width = info.isTcp() ? setup_.width : oob::Width{0, setup_.width.paths};
  info.speed = setup_.speed;
  info.failover = setup_.settings.failover;
  info.sendSegment = info.receiveSegment = kSegments[static_cast<int>(setup_.fabric)];
  return info;
}

Stream& Job::connect(int from, size_t messages, size_t worker) {
  Stream& stream = streams_.emplace_back(dice_, messages, setup_.largest);
  stream.from = from;
  stream.worker = worker;
  Process& caller = hosts_[from];
  Process& callee = hosts_[1 - from];
  oob::Connect request{.routing = {}, .request = streams_.size() - 1, .peer = caller.describe(), .ports = {}};
  for (int port = 0; port < setup_.ports; ++port) request.ports.push_back(portInfo(port));
  if (setup_.hasStandby) request.standby.push_back(portInfo(1));
  const Process::Worker& listener = workerOf(stream, false);
  stream.call.emplace(request, listener.engine ? listener.engine->worker() : 0,
                      caller.context.peers.call(callee.context.peers.key(), callee.addresses, caller.control),
                      setup_.peerTimeout(), "its listener");
  if (callee.runner.hasEnded()) stream.release(false);
  callAfter(from, {});
  return stream;
}

void Job::onHandshake(const oob::Frame& frame, const std::shared_ptr<oob::Channel>& channel) {
  if (const auto* call = std::get_if<oob::Connect>(&frame)) {
    Stream& stream = streams_[call->request];
    return workerOf(stream, false).nics.thread.whenRunning([=, this, &stream, call = *call] {
      answer(stream, call, channel);
    });
  }
  const auto* accept = std::get_if<oob::Accept>(&frame);
  Stream& stream = streams_[accept ? accept->request : std::get<oob::Refuse>(frame).request];
  if (stream.call) stream.call->onAnswer(frame);
  callAfter(stream.from, {});
}

void Job::answer(Stream& stream, const oob::Connect& call, const std::shared_ptr<oob::Channel>& channel) {
  if (stream.receiving.outcome == Outcome::Closed) return channel->send(proto::Answer::staleHandle(call));
  Process::Worker& worker = workerOf(stream, false);
  stream.answer.give(call, *channel, [&] {
    oob::Accept accept{{}, call.request, hosts_[1 - stream.from].describe(), {}};
    for (const oob::PortInfo& port : call.ports) accept.rails.push_back({port, port});
    for (const oob::PortInfo& port : call.standby) accept.standby.push_back({port, port});
    auto [session, receiver] = worker.engine->openReceiver(call, channel, accept);
    stream.receiving.session = session;
    stream.receiver = std::move(receiver);
    return session ? std::optional(accept) : std::nullopt;
  });
  worker.nics.onEvent();
}

// NCCL would pass a failure on to the listener's rank, through its bootstrap network.
void Job::advanceCall(Stream& stream) try {
  proto::Engine& engine = *workerOf(stream, true).engine;
  const std::optional<oob::Accept> accept = stream.call->advance([&](const auto& use) { use(engine); });
  if (!accept) return;
  const Scoped meanwhile(network_.refusesEndpoints, false);  // or the call would fail, and rightly
  auto [session, sender] = engine.openSender(*accept);
  stream.sending.session = session;
  stream.sender = std::move(sender);
  stream.call.reset();
} catch (const Error& error) {
  log::warn("cannot connect: %s", error.what());
  stream.call.reset();
  stream.sending.outcome = Outcome::Failed;
  workerOf(stream, false).nics.thread.whenRunning([this, &stream] { close(stream, false); });
}

// NCCL calls when something may have changed, and is sometimes late.
void Job::callAfter(int host, Duration delay) {
  if (std::exchange(calling_[host], true)) return;
  timeline().after(dice_.below(300) == 0 ? 250ms : delay, [this, host] {
    calling_[host] = false;
    if (exiting_[host]) return;
    bool moved = false;
    for (Stream& stream : streams_) moved |= drive(stream, stream.from == host);
    if (moved) callAfter(host, 1us * dice_.below(30));
  });
}

bool Job::drive(Stream& stream, bool sends) {
  Process::Worker& worker = workerOf(stream, sends);
  Stream::End& end = stream.end(sends);
  if (!worker.nics.thread.runs()) return false;
  bool moved = false;
  if (end.closing) {
    if (end.closing->isOver()) stream.release(sends);
  } else if (end.outcome == Outcome::Running) {
    if (sends && stream.call) advanceCall(stream);
    moved = stream.connection(sends) && (sends ? stream.driveSender() : stream.driveReceiver());
  }
  worker.engine->pump();
  return moved;
}

void Job::close(Stream& stream, bool sends) {
  Stream::End& end = stream.end(sends);
  if (end.closing || end.outcome == Outcome::Closed) return;
  Process::Worker& worker = workerOf(stream, sends);
  if (!stream.connection(sends)) {
    stream.release(sends);
    if (sends) workerOf(stream, false).nics.thread.whenRunning([this, &stream] { close(stream, false); });
    return;
  }
  end.closing.emplace(*worker.engine, *end.session, *stream.connection(sends));
  worker.nics.onEvent();
}

Duration Job::linger(int host, proto::Lingering::By who) {
  std::deque<proto::Lingering> waits;
  for (Process::Worker& worker : hosts_[host].workers) {
    if (worker.engine) waits.emplace_back(*worker.engine, who);
  }
  return runUntil([&] { return std::ranges::all_of(waits, &proto::Lingering::isOver); });
}

Duration Job::finalize(int host) {
  Duration waited{};
  for (Stream& stream : streams_) {
    const bool sends = stream.from == host;
    close(stream, sends);
    waited += runUntil([&] { return drive(stream, sends), stream.end(sends).outcome == Outcome::Closed; });
  }
  waited += linger(host, proto::Lingering::By::LastClose);
  for (Process::Worker& worker : hosts_[host].workers) retireWhenDelivered(worker);
  return waited;
}

void Job::retireWhenDelivered(Process::Worker& worker) {
  if (exiting_[worker.nics.hostIndex]) return;
  if (worker.engine->owesDelivery())
    return timeline().after(proto::kTick, [this, &worker] { retireWhenDelivered(worker); });
  worker.nics.thread.end();
  worker.engine.reset();
}

Duration Job::exit(int host) {
  exiting_[host] = true;
  const Duration waited = linger(host, proto::Lingering::By::Exit);
  kill(host);
  return waited;
}

// Its peer would learn from NCCL's bootstrap network that a handshake will never come.
void Job::kill(int host) {
  exiting_[host] = true;
  hosts_[host].kill();
  for (Stream& stream : streams_) {
    const bool sends = stream.from == host;
    if (stream.connection(sends)) stream.end(sends).session->disconnect();
    stream.release(sends);
    if (sends && !stream.receiver && stream.receiving.outcome == Outcome::Running) stream.release(false);
  }
  for (Process::Worker& worker : hosts_[host].workers) worker.engine.reset();
}

bool Job::run(Duration limit) {
  const auto isOver = [](const Stream::End& end) { return end.outcome != Outcome::Running && !end.closing; };
  const auto hasEnded = [&](const Stream& stream) {
    return isOver(stream.sending) && isOver(stream.receiving);
  };
  for (const Clock::time_point end = timeline().now() + limit; !std::ranges::all_of(streams_, hasEnded);
       timeline().runNext()) {
    if (timeline().now() >= end) return false;
  }
  return true;
}

void Job::pass(Duration time) {
  bool over = false;
  timeline().after(time, [&] { over = true; });
  while (!over) timeline().runNext();
}

Duration Job::runUntil(const std::function<bool()>& holds) {
  const Clock::time_point start = timeline().now();
  for (; !holds(); timeline().runNext()) ensure(timeline().now() - start < 20min, "it never happens");
  return timeline().now() - start;
}

}  // namespace nccl_ucx::test::sim
