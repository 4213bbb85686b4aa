#include "simulation/job.h"

#include "base/text.h"
#include "unit/ensure.h"

namespace nccl_ucx::test::sim {
namespace {

using Outcome = Stream::Outcome;

constexpr std::byte kCanary{0xC5};
constexpr size_t kGuard = 16;

uint64_t wordAt(uint32_t seed, size_t offset) {
  return (seed + 1) * 0x9E3779B97F4A7C15 + offset * 0xD1B54A32D192ED03;
}

void fill(Slot& slot) {
  for (size_t at = 0; at < slot.size; at += 8) {
    const uint64_t word = wordAt(slot.seed, at);
    std::memcpy(&slot.bytes[at], &word, std::min<size_t>(8, slot.size - at));
  }
}

void checkBytes(const Slot& slot) {
  for (size_t at = 0; at < slot.size; at += 8) {
    const uint64_t word = wordAt(slot.seed, at);
    ensure(std::memcmp(&slot.bytes[at], &word, std::min<size_t>(8, slot.size - at)) == 0,
           "a wrong byte arrived");
  }
  ensure(std::all_of(slot.bytes.begin() + slot.size, slot.bytes.end(),
                     [](std::byte each) { return each == kCanary; }),
         "a byte behind a message was written");
}

void giveBack(Slot& slot) {
  slot.lent = false;
  std::ranges::fill(slot.bytes, kCanary);
}

}  // namespace

Setup Setup::any(Dice& dice) {
  Setup setup;
  setup.fabric = dice.pick({Fabric::Tcp, Fabric::Tcp, Fabric::Rc, Fabric::Rc, Fabric::Ud});
  setup.ports = dice.pick({1, 1, 2, 3});
  setup.direct = dice.below(4) == 0 ? setup.fabric != Fabric::Rc : setup.fabric == Fabric::Rc;
  setup.gpuDirect = setup.fabric == Fabric::Rc && dice.flip();
  setup.settings = parseSettings({});
  setup.settings.flows = 1 + dice.below(3);
  setup.settings.eagerWindow = dice.pick({64 << 10, 1 << 20});
  setup.settings.peerTimeout = std::chrono::seconds(dice.pick({4, 10}));
  setup.parallelPaths = dice.pick({0, 0, 1, 3});
  return setup;
}

std::string Setup::text() const {
  constexpr std::array kFabrics{"TCP", "RC", "UD"};
  return formatted("%s, %d ports%s, %s%s", kFabrics[static_cast<int>(fabric)], ports,
                   hasStandby ? " and a standby" : "", direct ? "direct" : "tagged",
                   gpuDirect ? ", GPU memory" : "");
}

Job::Job(Dice& dice, const Setup& setup)
    : dice_(dice), setup_(setup), network_(dice, setup.fabric), hosts_{Host(timeline()), Host(timeline())} {
  network_.controlTimeout = setup.settings.peerTimeout;
  network_.controlUsesPorts = setup.settings.failover && setup.fabric == Fabric::Tcp;
  network_.nicsMayDie = setup.settings.failover && setup.fabric == Fabric::Rc;
  for (const int index : {0, 1}) {
    Node& node = network_.node(index);
    Host& host = hosts_[index];
    host.engine.emplace(dice.any<uint64_t>(), node, node, setup_.settings, host.process);
    node.onPacket = [&host](Bytes packet) { host.engine->onPacket(packet); };
    node.onFrame = [this, &host](const oob::Frame& frame, const auto& channel) {
      host.engine->onFrame(frame, channel, timeline().now());
    };
    node.onEvent = [this, &host, index] {
      do {
        host.engine->pump();
      } while (host.engine->hasDelayedAcks() && dice_.below(4) > 0);
      callAfter(index, 1us * dice_.below(30));
    };
    node.onPut = [this](const std::byte* target, size_t size) { checkPut(target, size); };
    tickAfter(index, 1ms * dice.below(100));
  }
}

Job::~Job() {
  for (const int host : {0, 1}) exit(host);
}

oob::PortInfo Job::portInfo(int port) const {
  constexpr std::array kTransports{"tcp", "rc_verbs", "ud_verbs"};
  oob::PortInfo info;
  info.index = port;
  info.name = "port" + std::to_string(port);
  info.transport = kTransports[static_cast<int>(setup_.fabric)];
  info.canPut = setup_.fabric != Fabric::Ud;
  info.parallelPaths = setup_.parallelPaths;
  info.failover = setup_.settings.failover;
  info.direct = setup_.direct;
  info.gpuDirect = setup_.gpuDirect;
  info.sendSegment = info.receiveSegment = setup_.fabric == Fabric::Tcp                   ? 66000
                                           : setup_.fabric == Fabric::Rc && setup_.direct ? 447
                                                                                          : 4088;
  return info;
}

void Job::plan(Stream& stream, size_t messages) {
  stream.depth = 1 + dice_.below(6);
  const size_t largest = setup_.largest > 0 ? setup_.largest : dice_.pick({300, 20000, 200000});
  while (stream.receiving.slots.size() < messages) {
    // Only sends whose receives can be posted together are reordered, so the plan cannot deadlock.
    std::map<int, std::deque<Slot>> byTag;
    std::vector<int> order;
    for (size_t groups = 1 + dice_.below(stream.depth); groups > 0; --groups) {
      const size_t count = stream.groupSizes.emplace_back(dice_.below(4) == 0 ? 1 + dice_.below(3) : 1);
      for (size_t i = 0; i < count; ++i) {
        const auto size = static_cast<uint32_t>(dice_.below(dice_.pick<size_t>({1, 100, largest, largest})));
        const Polling polling =
            count > 1 ? Polling::Unknown : dice_.pick({Polling::No, Polling::No, Polling::Yes});
        Slot slot{{}, size, order.emplace_back(dice_.pick({0, 0, 0, 7, -1})), polling, dice_.any<uint32_t>()};
        slot.bytes.assign(size + dice_.pick({0, 0, 1000}) + kGuard, kCanary);
        byTag[slot.tag].push_back(stream.receiving.slots.emplace_back(std::move(slot)));
      }
    }
    for (size_t left = order.size(); left > 0; --left) {
      std::swap(order[dice_.below(left)], order[left - 1]);
      std::deque<Slot>& ofTag = byTag[order[left - 1]];
      stream.sending.slots.push_back(std::move(ofTag.front()));
      ofTag.pop_front();
    }
  }
}

// The frames of the handshake itself are the connection manager's, and are handed over directly.
Stream& Job::connect(int from, size_t messages) {
  p2p::Engine& caller = *hosts_[from].engine;
  p2p::Engine& callee = *hosts_[1 - from].engine;
  oob::PeerInfo info;
  info.host = "host";
  for (int port = 0; port < (network_.controlUsesPorts ? setup_.links() : 1); ++port)
    info.controlAddresses.push_back({.port = static_cast<uint16_t>(port)});
  info.credits = p2p::ReceiveWindow::initialFor(setup_.settings.eagerWindow);
  const std::shared_ptr<oob::Channel> channel = network_.node(from).dial({});
  oob::Connect call;
  call.peer = info;
  p2p::Session* answering = nullptr;
  for (int calls = 0; !answering; ++calls) {
    ensure(calls < 2, "a new session was refused");
    call.routing = caller.sessionToCall(callee.worker(), channel).routing();
    answering = callee.sessionToAnswer(call, otherEndOf(channel));
    if (!answering) caller.onSessionRefused(call.routing.from);
  }
  oob::Accept accept{answering->routing(), 0, info, {}, 0, answering->nextFlow()};
  for (int port = 0; port < setup_.ports; ++port) accept.rails.push_back({portInfo(port), portInfo(port)});
  if (setup_.hasStandby) accept.standby.push_back({portInfo(1), portInfo(1)});

  Stream& stream = streams_.emplace_back();
  stream.from = from;
  stream.memory.onlyNicReaches = setup_.gpuDirect;
  for (size_t rail = 0; rail < kMaxRails; ++rail) stream.memory.keys[rail].remote = rail + 1;
  plan(stream, messages);
  stream.receiving.session = answering;
  stream.receiver = answering->addReceiver(accept);
  accept.receiver = stream.receiver->id();
  stream.sending.session = &caller.sessionAccepted(accept, channel);
  stream.sender = stream.sending.session->addSender(accept);
  callAfter(from, {});
  return stream;
}

void Job::tickAfter(int host, Clock::duration delay) {
  timeline().after(delay, [this, host] {
    Node& node = network_.node(host);
    if (!node.exited && !node.stopped) {
      hosts_[host].engine->tick(timeline().now());
      node.onEvent();
    }
    tickAfter(host, 100ms);
  });
}

// NCCL calls when something may have changed, and is sometimes late.
void Job::callAfter(int host, Clock::duration delay) {
  if (std::exchange(calling_[host], true)) return;
  timeline().after(dice_.below(300) == 0 ? 250ms : delay, [this, host] {
    calling_[host] = false;
    if (network_.node(host).exited || network_.node(host).stopped) return;
    bool moved = false;
    for (Stream& stream : streams_)
      moved |= stream.from == host ? driveSender(stream) : driveReceiver(stream);
    hosts_[host].engine->pump();
    if (moved) callAfter(host, 1us * dice_.below(30));
  });
}

bool Job::driveSender(Stream& stream) {
  Stream::End& end = stream.sending;
  if (end.closingSince) driveClose(stream, true);
  if (end.outcome != Outcome::Running || end.closingSince) return false;
  if (end.posted < end.slots.size() && stream.sends.size() < 3 * stream.depth && stream.sender->isActive()) {
    Slot& slot = end.slots[end.posted++];
    fill(slot);
    stream.sends.push_back(stream.sender->send({slot.bytes.data(), slot.size, slot.tag, &stream.memory}));
    return true;
  }
  if (stream.sends.empty()) {
    end.outcome = end.done == end.slots.size() ? Outcome::Done : Outcome::Failed;
    return false;
  }
  p2p::Send& send = *stream.sends.front();
  if (send.completionMayWait && dice_.flip()) stream.sender->hurry(send);
  if (!stream.sender->isOver(send)) return false;
  if (send.state == p2p::Send::State::Failed) {
    end.outcome = Outcome::Failed;
    return false;
  }
  stream.sender->release(send);
  stream.sends.pop_front();
  giveBack(end.slots[end.done++]);
  return true;
}

bool Job::driveReceiver(Stream& stream) {
  Stream::End& end = stream.receiving;
  if (end.closingSince) driveClose(stream, false);
  if (end.outcome != Outcome::Running || end.closingSince) return false;
  if (!stream.receiver->isOpen() && stream.receiver->isActive()) return false;
  if (stream.groupsPosted < stream.groupSizes.size() && stream.receives.size() < stream.depth) {
    std::vector<Target> targets;
    for (size_t left = stream.groupSizes[stream.groupsPosted++]; left > 0; --left) {
      Slot& slot = end.slots[end.posted++];
      slot.lent = true;
      targets.push_back({slot.bytes.data(), static_cast<uint32_t>(slot.bytes.size() - kGuard), slot.tag,
                         &stream.memory, slot.polling, nullptr});
    }
    stream.receives.push_back(stream.receiver->receive(targets));
    return true;
  }
  if (stream.receives.empty()) {
    end.outcome = Outcome::Done;
    return false;
  }
  p2p::Receive& receive = *stream.receives.front();
  if (!receive.isDone()) {
    if (!stream.receiver->isActive()) end.outcome = Outcome::Failed;
    return false;
  }
  std::array<int, kMaxGroupSize> sizes{};
  const size_t count = receive.count;
  stream.receiver->release(receive, sizes.data());
  stream.receives.pop_front();
  for (size_t i = 0; i < count; ++i) {
    Slot& slot = end.slots[end.done++];
    ensure(static_cast<uint32_t>(sizes[i]) == slot.size, "a receive gave the wrong size");
    checkBytes(slot);
    giveBack(slot);
  }
  return true;
}

void Job::checkPut(const std::byte* target, size_t size) const {
  for (const Stream& stream : streams_) {
    for (const Slot& slot : stream.receiving.slots) {
      if (target < slot.bytes.data() || target + size > slot.bytes.data() + slot.size) continue;
      ensure(slot.lent, "a put landed in a buffer that had been given back");
      const bool mayBePolled = slot.polling == Polling::Yes || (slot.polling == Polling::Unknown &&
                                                                slot.size <= setup_.settings.largestPolled());
      ensure(setup_.fabric != Fabric::Tcp || !mayBePolled, "a socket wrote into a polled buffer");
      return;
    }
  }
  ensure(false, "a put landed outside every message");
}

void Job::close(Stream& stream, bool sendingEnd) {
  Stream::End& end = sendingEnd ? stream.sending : stream.receiving;
  if (end.closingSince || end.outcome == Outcome::Closed) return;
  end.closingSince = timeline().now();
  end.session->beginClose(sendingEnd ? static_cast<p2p::ConnectionEnd&>(*stream.sender) : *stream.receiver);
  network_.node(sendingEnd ? stream.from : 1 - stream.from).onEvent();
}

void Job::driveClose(Stream& stream, bool sendingEnd) {
  Stream::End& end = sendingEnd ? stream.sending : stream.receiving;
  p2p::ConnectionEnd& closing =
      sendingEnd ? static_cast<p2p::ConnectionEnd&>(*stream.sender) : *stream.receiver;
  hosts_[sendingEnd ? stream.from : 1 - stream.from].engine->pingPeers(timeline().now());
  if (end.session->shouldAwaitClose(closing, *end.closingSince, timeline().now())) return;
  end.session->endClose(closing);
  release(stream, sendingEnd);
}

void Job::release(Stream& stream, bool sendingEnd) {
  Stream::End& end = sendingEnd ? stream.sending : stream.receiving;
  if (sendingEnd) {
    end.session->remove(*stream.sender);
    stream.sender.reset();
  } else {
    end.session->remove(*stream.receiver);
    stream.receiver.reset();
  }
  for (Slot& slot : end.slots) giveBack(slot);
  end.closingSince.reset();
  end.outcome = Outcome::Closed;
}

void Job::exit(int host) {
  if (network_.node(host).exited) return;
  network_.exit(host);
  for (Stream& stream : streams_) {
    const bool sends = stream.from == host;
    Stream::End& end = sends ? stream.sending : stream.receiving;
    if (end.outcome == Outcome::Closed) continue;
    end.session->disconnect();
    release(stream, sends);
  }
  hosts_[host].engine.reset();
}

bool Job::hasEnded() const {
  const auto isOver = [](const Stream::End& end) {
    return end.outcome != Outcome::Running && !end.closingSince;
  };
  return std::ranges::all_of(
      streams_, [&](const Stream& stream) { return isOver(stream.sending) && isOver(stream.receiving); });
}

bool Job::run(Clock::duration limit) {
  for (const Clock::time_point end = timeline().now() + limit; !hasEnded(); timeline().runNext()) {
    if (timeline().now() >= end) return false;
  }
  return true;
}

void Job::pass(Clock::duration time) {
  bool over = false;
  timeline().after(time, [&] { over = true; });
  while (!over) timeline().runNext();
}

}  // namespace nccl_ucx::test::sim
