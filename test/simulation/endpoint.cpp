#include "simulation/endpoint.h"

#include "unit/ensure.h"

namespace nccl_ucx::test::sim {

struct Operation {
  enum class Kind { Packet, Put, Pieces, Ack, End } kind;
  std::vector<std::byte> bytes{};
  // Still in the sender's memory, so a send that is called done too early shows as wrong bytes.
  std::vector<Bytes> parts{};
  std::optional<proto::Pieces> pieces{};
  std::byte* target = nullptr;
  uint64_t mark = 0;
  Clock::time_point due{};
  size_t moved = 0;

  bool isLazy() const { return !parts.empty() || pieces; }
  size_t size() const {
    size_t sum = bytes.size();
    for (const Bytes part : parts) sum += part.size();
    return sum;
  }
  void detach() {
    for (const Bytes part : std::exchange(parts, {})) bytes.insert(bytes.end(), part.begin(), part.end());
  }
};
using Kind = Operation::Kind;

class SimEndpoint;

// Each has a pace and a depth of its own, so packets on different paths overtake each other.
class Nics::Wire final : public Flow {
 public:
  Wire(Nics& owner, int link) : Flow(link, false, owner.network.timeline.now()), nics(owner) {}

  void push(Operation operation) {
    operation.due = nics.network.timeline.now() + nics.network.anyDelay();
    queue.push_back(std::move(operation));
    if (!std::exchange(isMoving_, true)) moveAfter(queue.front().due - nics.network.timeline.now());
  }
  // The socket is reset, and its kernel drops what it holds.
  void reset() {
    queue.clear();
    if (back && isTcp()) push({Kind::End});
  }
  bool breakOff() override;
  void onCut() override;

  bool isTcp() const { return nics.network.fabric == Fabric::Tcp; }

  Nics& nics;
  SimEndpoint* sender = nullptr;  // null once it has closed or failed
  Wire* back = nullptr;           // once it is connected
  std::deque<Operation> queue;
  bool isFurther = false;  // than its connection's first

 private:
  void moveAfter(Duration delay) {
    nics.network.timeline.after(std::max(delay, Duration()), [this] {
      const Duration wait = queue.empty() ? Duration() : move(queue.front());
      isMoving_ = !queue.empty();
      if (isMoving_) moveAfter(std::max(wait, queue.front().due - nics.network.timeline.now()));
    });
  }
  // Returns how long to wait.
  Duration move(Operation& operation);

  bool isMoving_ = false;
};

using Wire = Nics::Wire;

class SimEndpoint final : public proto::Endpoint {
 public:
  SimEndpoint(Nics& nics, const oob::PathName& path, Observer& observer)
      : nics_(nics),
        network_(nics.network),
        observer_(observer),
        remotePort_(path.remotePort),
        isOnHelper_(path.helper > 0),
        depth_(network_.roundTrip > 10ms ? 100 : network_.dice.pick<size_t>({1, 3, 100})),
        address_(nics.registry.wires.size()),
        wire_(*nics.registry.wires.emplace_back(std::make_shared<Wire>(nics, path.localPort))) {
    wire_.sender = this;
    wire_.isFurther = path.helper > 0 || path.index > 0;
    network_.add(nics.registry.wires.back());
  }

  std::string address() const override { return std::to_string(address_); }
  void connect(const std::string& address) override {
    network_.mayRefuse();
    wire_.back = nics_.registry.wires.at(std::stoul(address)).get();
  }
  bool isWritable() override { return wire_.sender && wire_.queue.size() < depth_; }
  void acknowledgeSegments() override { ++network_.segmentAcks; }
  uint64_t bytesReceived() const override { return wire_.isTcp() ? received : 0; }

  bool send(Bytes head, Bytes body, uint64_t mark) override {
    ensure(!isOnHelper_ || head.size() <= sizeof(proto::PacketHead), "a head is too long for a helper");
    Operation packet{.kind = Kind::Packet, .bytes = {head.begin(), head.end()}, .parts = {body}};
    if (!isOnHelper_ || expanded_) packet.detach();
    if (expanded_) return expanded_->push_back(std::move(packet)), true;
    const bool isTracked = network_.fabric == Fabric::Rc && packet.size() <= proto::kLargestTracked;
    if (wire_.isTcp() || isTracked) packet.mark = mark;
    if (!enqueue(std::move(packet))) return false;
    written_ = std::max(written_, mark);
    if (wire_.isTcp() && !isOnHelper_) onInKernel(mark);
    return true;
  }

  bool put(std::span<const proto::Payload> parts, uint64_t address, uint64_t remoteKey) override {
    ensure(network_.fabric != Fabric::Ud, "UD was asked to put");
    ensure(wire_.isTcp() || (parts.size() == 1 && remoteKey == remotePort_ + 1U),
           "a put has another port's key");
    Operation put{.kind = Kind::Put, .target = reinterpret_cast<std::byte*>(address)};
    for (const proto::Payload& part : parts) put.parts.push_back(part.bytes);
    if (!enqueue(std::move(put))) return false;
    ++network_.puts;
    if (wire_.isTcp()) marksBeforePuts_.push_back(written_);
    return true;
  }

  // Its bytes land in two parts, the later first.
  bool putCopy(Bytes bytes, uint64_t address, uint64_t remoteKey) override {
    ensure(network_.fabric == Fabric::Rc && remoteKey == remotePort_ + 1U, "a slot has another port's key");
    ensure(bytes.size() <= oob::kSmallestSegment, "too many slots share a put");
    if (!isWritable()) return false;
    const auto cut = static_cast<ptrdiff_t>(network_.dice.below(bytes.size()));
    auto* const target = reinterpret_cast<std::byte*>(address);
    wire_.push({.kind = Kind::Put, .bytes = {bytes.begin() + cut, bytes.end()}, .target = target + cut});
    if (cut > 0)
      wire_.push({.kind = Kind::Put, .bytes = {bytes.begin(), bytes.begin() + cut}, .target = target});
    return true;
  }

  bool putPieces(proto::Pieces& pieces, proto::Coder& coder) override {
    return isOnHelper_ ? enqueue({.kind = Kind::Pieces, .pieces = pieces})
                       : Endpoint::putPieces(pieces, coder);
  }

  // What a kernel or a switch holds already still travels, so only the receiver's close stops a late write.
  void close() noexcept override {
    if (wire_.sender) stop(unread > 0);
    delete this;
  }

  // The rest is for the wire.
  bool runs() const { return (isOnHelper_ ? nics_.process : nics_.thread).runs(); }
  bool hasRoom() const { return unread < depth_; }

  // The helper gets to the pieces at the front of the queue.
  void expand() {
    proto::Pieces pieces = *wire_.queue.front().pieces;
    std::deque<Operation> packets;
    std::deque<Operation> rest = std::exchange(wire_.queue, {});
    expanded_ = &packets;
    Endpoint::putPieces(pieces, nics_.helpersCoder);
    expanded_ = nullptr;
    for (Operation& packet : packets) packet.due = rest.front().due;
    packets.insert(packets.end(), std::make_move_iterator(rest.begin() + 1),
                   std::make_move_iterator(rest.end()));
    wire_.queue = std::move(packets);
  }

  void onLeft(const Operation& operation) {
    tell([mark = operation.mark](SimEndpoint& self) {
      if (self.wire_.isTcp()) self.onInKernel(mark);
      self.observer_.onProgress();
    });
  }

  void onArrived(Operation operation) {
    if (!wire_.isTcp() && operation.mark > 0 && operation.kind != Kind::Ack)
      wire_.push({.kind = Kind::Ack, .mark = operation.mark});
    if (!wire_.isTcp() && operation.kind == Kind::Put) {
      land(nics_, operation);
      return nics_.thread.whenRunning(nics_.onEvent);
    }
    unread += wire_.isTcp();
    Wire& wire = wire_;
    if (isOnHelper_) return nics_.process.whenRunning([&wire, operation] { read(wire, operation, true); });
    nics_.thread.whenRunning([&wire, operation = std::move(operation)] { read(wire, operation, false); });
  }

  // As a NIC that dies between its acknowledgement and its write.
  void completeEarly() {
    for (Operation& operation : wire_.queue) {
      operation.detach();
      if (operation.kind == Kind::Packet) completed_ = std::max(completed_, operation.mark);
    }
    tell([](SimEndpoint& self) { self.observer_.onProgress(); });
  }

  void fail() {
    stop(true);
    nics_.thread.whenRunning([this, &nics = nics_, life = std::weak_ptr(life_)] {
      if (!life.expired()) observer_.onError(Status::Remote, "simulated");
      nics.onEvent();
    });
  }

  size_t unread = 0;
  uint64_t received = 0;

 private:
  bool enqueue(Operation operation) {
    ensure(wire_.back, "an endpoint was used before it was connected");
    if (!isWritable()) return false;
    wire_.push(std::move(operation));
    return true;
  }

  void stop(bool resets) {
    wire_.sender = nullptr;
    std::deque<Operation>& queue = wire_.queue;
    const size_t sure = wire_.isTcp() ? std::ranges::find_if(queue, &Operation::isLazy) - queue.begin() : 0;
    const size_t most = std::ranges::find(queue, Kind::Pieces, &Operation::kind) - queue.begin();
    const auto kept = static_cast<ptrdiff_t>(sure + network_.dice.below(most - sure + 1));
    // A NIC has acknowledged a packet before its process sees it.
    const auto isDropped = [&](const Operation& each) { return wire_.isTcp() || each.kind != Kind::Ack; };
    queue.erase(std::remove_if(queue.begin() + kept, queue.end(), isDropped), queue.end());
    for (Operation& operation : queue) operation.detach();
    if (!wire_.isTcp() || !wire_.back) return;
    resets ? wire_.reset() : wire_.push({Kind::End});
  }

  void tell(const std::function<void(SimEndpoint&)>& news) {
    nics_.thread.whenRunning([&wire = wire_, news] {
      if (wire.sender) news(*wire.sender);
      wire.nics.onEvent();
    });
  }

  void onInKernel(uint64_t mark) {
    inKernel_ = std::max(inKernel_, mark);
    completed_ = marksBeforePuts_.empty() ? inKernel_ : std::min(inKernel_, marksBeforePuts_.front());
  }

  static void land(Nics& nics, const Operation& put) {
    const auto ring = nics.registry.rings.upper_bound(put.target);
    if (ring == nics.registry.rings.begin() ||
        put.target + put.size() > std::prev(ring)->first + std::prev(ring)->second)
      nics.registry.onPut(put.target, put.size());
    copyBytes(put.bytes, put.target);
  }

  // On RDMA a packet may wait in the interface until after its endpoint has closed.
  static void read(Wire& wire, const Operation& operation, bool isOnHelper) {
    Nics& nics = wire.nics;
    SimEndpoint* const self = wire.sender;
    if (!self && (wire.isTcp() || operation.kind != Kind::Packet)) return;
    if (wire.isTcp()) --self->unread;
    if (operation.kind == Kind::End) return self->fail();
    if (operation.kind == Kind::Put) {
      land(nics, operation);
      return wire.push({Kind::Ack});
    }
    if (operation.kind == Kind::Ack) {
      return self->tell([mark = operation.mark](SimEndpoint& endpoint) { endpoint.onAck(mark); });
    }
    if (isOnHelper && nics.landings.writePacket(operation.bytes, nics.helpersCoder)) return;
    nics.thread.whenRunning([&nics, packet = operation.bytes] {
      nics.onPacket(packet);
      nics.onEvent();
    });
  }

  void onAck(uint64_t mark) {
    if (wire_.isTcp()) {
      marksBeforePuts_.pop_front();
      onInKernel(0);
    } else {
      completed_ = std::max(completed_, mark);
    }
    observer_.onProgress();
  }

  Nics& nics_;
  Network& network_;
  Observer& observer_;
  const int remotePort_;
  const bool isOnHelper_;
  const size_t depth_;
  const size_t address_;
  Wire& wire_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
  std::deque<Operation>* expanded_ = nullptr;
  uint64_t written_ = 0;
  uint64_t inKernel_ = 0;
  std::deque<uint64_t> marksBeforePuts_;  // that TCP has yet to acknowledge
};

bool Nics::Wire::breakOff() {
  if (!sender || !back) return false;
  sender->fail();
  return true;
}

void Nics::Wire::onCut() {
  if (sender && nics.network.nicsMayDie && nics.network.dice.flip()) sender->completeEarly();
}

Duration Nics::Wire::move(Operation& operation) {
  constexpr size_t kStep = 1000;
  Network& network = nics.network;
  const Duration heldFor = network.timeline.now() - operation.due;
  if (heldFor < Duration()) return {};
  SimEndpoint* const receiver = back->sender;
  if (!sender && (heldFor > 100s || (!receiver && !isTcp()))) return queue.clear(), Duration();
  const bool needsSender = network.fabric == Fabric::Ud || (isTcp() && operation.isLazy());
  const bool isTaken = !receiver                      ? isTcp()
                       : network.fabric == Fabric::Ud ? receiver->runs()
                                                      : receiver->hasRoom();
  if ((needsSender && sender && !sender->runs()) || !isTaken) return network.retryAfter(heldFor, false);
  if (operation.pieces) return sender->expand(), Duration();

  isForgotten |= back->isForgotten || (isFurther && network.dropsFurtherSockets);
  lastUse = std::max(lastUse, back->lastUse);
  if (!network.passes(*this, nics.hostIndex, operation.size())) return network.retryAfter(heldFor, isTcp());
  if (!receiver || (!back->back && operation.kind == Kind::End)) {
    // A dead end's kernel answers with a reset.
    const bool resets = operation.kind != Kind::End;
    queue.clear();
    if (!back->back && !receiver) back->back = this;
    if (resets) back->reset();
    return {};
  }
  ensure(back->back, "a packet came to an endpoint that was not ready");
  const size_t step =
      std::min(operation.size() - operation.moved, network.bytesPerSecond > 0 ? kStep : SIZE_MAX);
  receiver->received += step;
  network.count(port, step);
  operation.moved += step;
  if (operation.moved < operation.size()) return Duration(1s) * step / network.bytesPerSecond;

  Operation arrived = std::move(operation);
  queue.pop_front();
  arrived.detach();
  if (sender) sender->onLeft(arrived);
  if (back->sender) back->sender->onArrived(std::move(arrived));
  return 1us * network.dice.below(50);
}

proto::EndpointHandle Nics::openEndpoint(const oob::PathName& path, proto::Endpoint::Observer& observer) {
  network.mayRefuse();
  return proto::EndpointHandle(new SimEndpoint(*this, path, observer));
}

std::shared_ptr<const proto::Keys> Nics::pin(int port, const MemoryRange& range) {
  const auto* start = static_cast<const std::byte*>(range.address);
  registry.rings[start] = range.size;
  return {new proto::Keys{nullptr, port + 1U}, [this, start](const proto::Keys* keys) {
            registry.rings.erase(start);
            delete keys;
          }};
}

}  // namespace nccl_ucx::test::sim
