#include "simulation/network.h"

#include "ucx/p2p/records.h"
#include "unit/ensure.h"

namespace nccl_ucx::test::sim {
namespace {

// How often something that is held up looks again.
constexpr Clock::duration kRetry = 20ms;
constexpr size_t kHelloSize = sizeof(ucx::p2p::PacketHead);

}  // namespace

// Each has a pace and a depth of its own, so packets on different paths overtake each other. A NIC reads a
// payload only as it travels, so a send that is called done too early shows as wrong bytes.
class SimEndpoint final : public ucx::Endpoint {
 public:
  SimEndpoint(Network& network, int node, const oob::PathName& path, Observer& observer)
      : network_(network),
        node_(network.node(node)),
        observer_(observer),
        id_(++network.lastEndpoint_),
        ports_{path.localPort, path.remotePort},
        isOnHelper_(path.index > 0),
        depth_(network.dice_.pick<size_t>({1, 3, 100})),
        wire_(std::make_shared<Wire>(Wire{id_, 0, {}, false, node})) {
    network.endpoints_[id_] = this;
  }

  int port() const { return ports_[0]; }
  bool isConnected() const { return wire_->to != 0; }
  std::string address() const override { return std::to_string(id_); }
  void connect(const std::string& address) override {
    network_.mayRefuse();
    wire_->to = std::stoul(address);
    if (const SimEndpoint* other = find(network_, wire_->to)) incoming_ = other->wire_;
  }
  bool isWritable() override { return !failed_ && wire_->queue.size() < depth_; }

  bool send(Bytes packet) override { return enqueue({{packet.begin(), packet.end()}, {}, nullptr, false}); }

  bool sendTracked(Bytes head, ucx::Payload payload) override {
    Operation operation{{head.begin(), head.end()}, {payload.bytes}, nullptr, true};
    if (!isTcp()) {
      ensure(head.size() <= 72, "a tracked packet's head is too long for RDMA");
      return enqueue(std::move(operation));
    }
    if (isOnHelper_) return enqueue(std::move(operation));
    // The kernel copies it, and it is complete unless a put before it awaits its acknowledgement.
    operation.bytes.insert(operation.bytes.end(), payload.bytes.begin(), payload.bytes.end());
    operation.parts.clear();
    operation.tracked = tracked_ != completed_ || putsInFlight_ > 0;
    const bool isComplete = !operation.tracked;
    if (!enqueue(std::move(operation))) return false;
    ++tracked_;
    completed_ += isComplete;
    return true;
  }

  bool put(std::span<const ucx::Payload> parts, uint64_t address, uint64_t remoteKey) override {
    ensure(network_.fabric() != Fabric::Ud, "UD was asked to put");
    ensure(isTcp() || (parts.size() == 1 && remoteKey == ports_[1] + 1U), "a put has another port's key");
    Operation operation{{}, {}, reinterpret_cast<std::byte*>(address), false};
    for (const ucx::Payload& part : parts) operation.parts.push_back(part.bytes);
    if (!enqueue(std::move(operation))) return false;
    ++putsInFlight_;
    return true;
  }

  // What a kernel or a switch holds already still travels, so only the receiver's close stops a late write.
  void close() noexcept override {
    if (!isTcp() && !wire_->queue.empty()) wire_->queue.resize(network_.dice_.below(wire_->queue.size() + 1));
    for (Operation& operation : wire_->queue) operation.detach();
    network_.endpoints_.erase(id_);
    if (isTcp() && isConnected()) {
      wire_->queue.push_back({.isEnd = true});
      startMoving();
    }
    delete this;
  }

  // As a NIC that dies between its acknowledgement and its write.
  void completeEarly() {
    for (Operation& operation : wire_->queue) {
      operation.detach();
      completed_ += std::exchange(operation.tracked, false);
    }
    observer_.onProgress();
  }

  void fail() {
    if (std::exchange(failed_, true)) return;
    for (Operation& operation : wire_->queue) operation.detach();
    observer_.onError(Status::Remote, "simulated");
    node_.onEvent();
  }

 private:
  struct Operation {
    std::vector<std::byte> bytes{};
    std::vector<Bytes> parts{};  // still in the sender's memory
    std::byte* target = nullptr;
    bool tracked = false;
    bool isEnd = false;

    size_t size() const {
      size_t sum = bytes.size();
      for (const Bytes part : parts) sum += part.size();
      return sum;
    }
    void detach() {
      for (const Bytes part : std::exchange(parts, {})) bytes.insert(bytes.end(), part.begin(), part.end());
    }
  };

  // One direction, which outlives its sender.
  struct Wire {
    uint32_t from;
    uint32_t to;
    std::deque<Operation> queue;
    bool moving;
    int node;  // of its sender
  };

  static SimEndpoint* find(Network& network, uint32_t id) {
    const auto found = network.endpoints_.find(id);
    return found == network.endpoints_.end() || found->second->failed_ ? nullptr : found->second;
  }

  bool isTcp() const { return network_.fabric() == Fabric::Tcp; }

  bool enqueue(Operation operation) {
    ensure(isConnected(), "an endpoint was used before it was connected");
    if (!isWritable()) return false;
    wire_->queue.push_back(std::move(operation));
    startMoving();
    return true;
  }

  void startMoving() {
    if (!std::exchange(wire_->moving, true)) moveAfter(network_, network_.anyDelay(), wire_, ports_);
  }

  static void moveAfter(Network& network, Clock::duration delay, const std::shared_ptr<Wire>& wire,
                        std::array<int, 2> ports) {
    network.timeline_.after(delay, [&network, wire, ports] {
      const size_t size = wire->queue.empty() ? 0 : wire->queue.front().size();
      const bool moved = !network.blocks(ports[0], wire->node, size) && moveOne(network, *wire);
      if (moved) network.carried_[ports[0]] += size;
      wire->moving = !wire->queue.empty();
      if (wire->moving) moveAfter(network, moved ? network.anyDelay() : kRetry, wire, ports);
    });
  }

  static bool moveOne(Network& network, Wire& wire) {
    if (wire.queue.empty()) return true;
    SimEndpoint* sender = find(network, wire.from);
    SimEndpoint* receiver = find(network, wire.to);
    if ((sender && sender->node_.stopped) || (receiver && receiver->node_.stopped)) return false;
    if (!receiver) {
      // TCP is reset, and RC retries for longer than any run lasts.
      if (network.fabric() != Fabric::Tcp && sender) return false;
      wire.queue.clear();
      if (sender) sender->onReset();
      return true;
    }
    if (!receiver->isConnected() && wire.queue.front().isEnd) {  // its socket was never matched with it
      wire.queue.clear();
      return true;
    }
    ensure(receiver->isConnected(), "a packet came to an endpoint that was not ready");
    Operation operation = std::move(wire.queue.front());
    wire.queue.pop_front();
    operation.detach();
    if (sender) sender->onDelivered(operation);
    if (operation.isEnd) {
      receiver->fail();
    } else if (operation.target) {
      receiver->node_.onPut(operation.target, operation.bytes.size());
      copyBytes(operation.bytes, operation.target);
    } else {
      receiver->node_.onPacket(operation.bytes);
      receiver->node_.onEvent();
    }
    if (SimEndpoint* stillThere = find(network, wire.from)) stillThere->node_.onEvent();
    return true;
  }

  // The peer's kernel drops what it holds. That spares only its first write of data, which left at once.
  void onReset() {
    const std::shared_ptr<Wire> back = incoming_.lock();
    if (!back || back->queue.empty() || !back->queue.back().isEnd) return fail();
    const auto first =
        std::ranges::find_if(back->queue, [](const Operation& each) { return each.size() > kHelloSize; });
    if (first != back->queue.end()) back->queue.erase(first + 1, back->queue.end() - 1);
  }

  void onDelivered(const Operation& operation) {
    putsInFlight_ -= operation.target != nullptr;
    completed_ += operation.tracked;
    observer_.onProgress();
  }

  Network& network_;
  Node& node_;
  Observer& observer_;
  const uint32_t id_;
  const std::array<int, 2> ports_;
  const bool isOnHelper_;  // on TCP, where it reads a payload later too
  const size_t depth_;
  const std::shared_ptr<Wire> wire_;
  std::weak_ptr<Wire> incoming_;
  uint32_t tracked_ = 0;
  unsigned putsInFlight_ = 0;
  bool failed_ = false;
};

// One end of a control socket. Frames go through their real encoding.
class SimChannel final : public oob::Channel, public std::enable_shared_from_this<SimChannel> {
 public:
  SimChannel(Network& network, int node, int port) : network_(network), node_(node), port_(port) {}

  static std::shared_ptr<SimChannel> dial(Network& network, int node, int port) {
    auto near = std::make_shared<SimChannel>(network, node, port);
    auto far = std::make_shared<SimChannel>(network, 1 - node, port);
    std::erase_if(network.channels_, [](const auto& channel) { return channel.expired(); });
    near->far_ = far;
    far->near_ = near;
    network.channels_.insert(network.channels_.end(), {near, far});
    if (network.node(1 - node).exited) near->lose(Loss::Kind::Refused);
    return near;
  }

  void send(const oob::Frame& frame) override {
    if (network_.node(node_).exited) return;
    sentBytes_ += queue_.emplace_back(encode(frame)).size();
    if (queue_.size() == 1) moveAfter(network_.anyDelay());
  }
  void authenticate() override {}
  std::optional<Loss> loss() const override { return loss_; }
  bool isAcknowledged() const override { return !loss_ && (queue_.empty() || (held_ && !isCut())); }
  uint64_t sentBytes() const override { return sentBytes_; }
  uint64_t acknowledgedBytes() const override { return loss_ ? 0 : acknowledgedBytes_; }
  std::chrono::microseconds roundTrip() const override { return network_.roundTrip; }

  bool uses(int port) const { return network_.controlUsesPorts && port == port_; }
  std::shared_ptr<SimChannel> other() const { return far_ ? far_ : near_.lock(); }
  void lose(Loss::Kind kind) {
    if (!loss_)
      loss_ = {kind, kind == Loss::Kind::Silent ? "its host has not answered" : "its process has ended"};
  }

 private:
  // TCP needs both ways.
  bool isCut() const {
    return network_.controlCutSince_ ||
           (uses(port_) && (network_.blocks(port_, 0, 0) || network_.blocks(port_, 1, 0)));
  }

  void moveAfter(Clock::duration delay) {
    network_.timeline_.after(delay, [self = shared_from_this()] { self->moveOne(); });
  }

  void moveOne() {
    const std::shared_ptr<SimChannel> receiver = other();
    Node& target = network_.node(1 - node_);
    if (((!receiver || receiver->loss_) && !isCut()) || target.exited) lose(Loss::Kind::Closed);
    if (loss_) return queue_.clear();
    silence_ = isCut() ? silence_ + kRetry : Clock::duration();
    if (silence_ > network_.controlTimeout) lose(Loss::Kind::Silent);
    held_ = isCut() || target.stopped;
    if (!isCut()) acknowledgedBytes_ = sentBytes_;
    if (held_) return moveAfter(kRetry);
    const std::string bytes = std::move(queue_.front());
    queue_.pop_front();
    if (!queue_.empty()) moveAfter(network_.anyDelay());
    std::string_view rest = bytes;
    const oob::Frame frame = oob::takeFrame(rest).value();
    if (network_.onFrame) network_.onFrame(frame);
    target.onFrame(frame, receiver);
    target.onEvent();
  }

  Network& network_;
  const int node_;
  const int port_;
  std::shared_ptr<SimChannel> far_;
  std::weak_ptr<SimChannel> near_;
  std::deque<std::string> queue_;
  uint64_t sentBytes_ = 0;
  uint64_t acknowledgedBytes_ = 0;
  Clock::duration silence_{};
  bool held_ = false;
  std::optional<Loss> loss_;
};

ucx::EndpointHandle Node::openEndpoint(const oob::PathName& path, std::chrono::microseconds /*roundTrip*/,
                                       ucx::Endpoint::Observer& observer) {
  network_.mayRefuse();
  return ucx::EndpointHandle(new SimEndpoint(network_, index_, path, observer));
}

std::shared_ptr<oob::Channel> Node::dial(const oob::Address& peer) {
  return SimChannel::dial(network_, index_, peer.port);
}

std::shared_ptr<oob::Channel> otherEndOf(const std::shared_ptr<oob::Channel>& channel) {
  return std::static_pointer_cast<SimChannel>(channel)->other();
}

Network::Network(Dice& dice, Fabric fabric)
    : roundTrip(dice.pick({10us, 5000us})), dice_(dice), fabric_(fabric) {
  for (const int index : {0, 1}) nodes_.emplace_back(*this, index);
}

Network::~Network() = default;

// Mostly short, and now and then long enough for much else to happen first.
Clock::duration Network::anyDelay() {
  return 1us * dice_.below(dice_.below(20) == 0 ? 5000 : 50);
}

void Network::mayRefuse() {
  if (refusesEndpoints && dice_.below(4) == 0) throw Error(Status::Remote, "simulated refusal");
}

bool Network::blocks(int port, int fromNode, size_t size) const {
  constexpr size_t kSmallMtu = 1400;
  const auto found = cutPorts_.find(port);
  if (found == cutPorts_.end()) return false;
  if (found->second == Cut::LargePackets) return size > kSmallMtu;
  return found->second != (fromNode == 0 ? Cut::FromSecond : Cut::FromFirst);
}

void Network::reset(int port) {
  for (const auto& [id, endpoint] : std::map(endpoints_)) {
    if (endpoints_.contains(id) && endpoint->port() == port && endpoint->isConnected()) endpoint->fail();
  }
  loseControlSocketsOn(port, oob::Channel::Loss::Kind::Closed);
}

void Network::loseControlSocketsOn(int port, oob::Channel::Loss::Kind kind) {
  for (const auto& weak : channels_) {
    const auto channel = weak.lock();
    if (channel && channel->uses(port)) channel->lose(kind);
  }
}

// The kernel's keepalive ends the control sockets that are idle too.
void Network::cut(int port, Cut how) {
  cutPorts_[port] = how;
  for (const auto& [id, endpoint] : endpoints_) {
    if (nicsMayDie && endpoint->port() == port && dice_.flip()) endpoint->completeEarly();
  }
  timeline_.after(controlTimeout, [this, port, mends = mends_[port]] {
    if (mends_[port] == mends && cutPorts_.at(port) != Cut::LargePackets)
      loseControlSocketsOn(port, oob::Channel::Loss::Kind::Silent);
  });
}

bool Network::breakEndpoint() {
  std::vector<SimEndpoint*> connected;
  for (const auto& [id, endpoint] : endpoints_) {
    if (endpoint->isConnected()) connected.push_back(endpoint);
  }
  if (connected.empty()) return false;
  connected[dice_.below(connected.size())]->fail();
  return true;
}

void Network::loseControlSockets(oob::Channel::Loss::Kind kind) {
  for (const auto& weak : channels_) {
    if (const auto channel = weak.lock()) channel->lose(kind);
  }
}

void Network::resetControlSockets() {
  loseControlSockets(oob::Channel::Loss::Kind::Closed);
}

// The kernel's keepalive ends those that are idle too.
void Network::cutControlSockets() {
  controlCutSince_ = timeline_.now();
  timeline_.after(controlTimeout, [this, since = controlCutSince_] {
    if (controlCutSince_ == since) loseControlSockets(oob::Channel::Loss::Kind::Silent);
  });
}

void Network::exit(int node) {
  nodes_[node].exited = true;
  timeline_.after(anyDelay(), [this] { resetControlSockets(); });
}

}  // namespace nccl_ucx::test::sim
