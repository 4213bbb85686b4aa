#include "simulation/channel.h"

#include <array>

namespace nccl_ucx::test::sim {

using Loss = oob::Channel::Loss;

// What the two kernels hold. Side 0 has dialled.
class ControlPort::Socket final : public Flow, public std::enable_shared_from_this<Socket> {
 public:
  struct Segment {
    enum class Kind { Call, Data, End } kind;
    std::string bytes;
    Clock::time_point due;
  };

  struct Side {
    ControlPort* port;
    std::weak_ptr<End> end{};
    std::deque<Segment> sent{};
    size_t unacknowledged = 0;
    std::optional<Loss> loss{};
    bool isClosed = false;
  };

  Socket(ControlPort& caller, int link)
      : Flow(link, true, caller.network_.timeline.now()),
        sides{{{&caller}, {caller.other}}},
        network_(caller.network_) {}

  void send(int from, Segment::Kind kind, std::string bytes = {}) {
    Side& side = sides[from];
    if (side.isClosed) return;
    side.isClosed = kind == Segment::Kind::End;
    ++side.unacknowledged;
    const Duration handshake =
        from == 0 && !isConnected_ && kind != Segment::Kind::Call ? network_.roundTrip : 0us;
    side.sent.push_back({kind, std::move(bytes), network_.timeline.now() + handshake + network_.anyDelay()});
    if (side.sent.size() == 1) moveWhenDue(from);
  }

  void close(int side, Loss::Kind kind, const char* reason) {
    if (!sides[side].loss) sides[side].loss = {kind, reason};
    if (kind != Loss::Kind::Closed) sides[side].isClosed = true;
    send(side, Segment::Kind::End);
  }

  bool breakOff() override {
    for (const int side : {0, 1}) {
      sides[side].isClosed = true;
      learnOfEnd(side, Loss::Kind::Closed);
    }
    return isBroken_ = true;
  }

  void onCut() override {
    if (network_.hasProxies) return;
    after(sides[0].port->keepalive_, [this] {
      for (const int side : {0, 1}) {
        if (network_.isCut(*this) && sides[side].sent.empty())
          close(side, Loss::Kind::Silent, "its host cannot be reached");
      }
    });
  }

  std::array<Side, 2> sides;

 private:
  void after(Duration delay, const Event& event) {
    network_.timeline.after(delay, [self = shared_from_this(), event] { event(); });
  }

  void moveWhenDue(int from) {
    after(std::max(sides[from].sent.front().due - network_.timeline.now(), Duration()),
          [=, this] { move(from); });
  }

  void move(int from) {
    Side& side = sides[from];
    const Duration heldFor = network_.timeline.now() - side.sent.front().due;
    if (isBroken_ || (side.isClosed && heldFor > 100s)) return side.sent.clear();
    if (!network_.passes(*this, from, 0))
      return after(network_.retryAfter(heldFor, true), [=, this] { move(from); });
    const Segment segment = std::move(side.sent.front());
    side.sent.pop_front();
    if (!side.sent.empty()) moveWhenDue(from);
    arrive(1 - from, segment);
  }

  void arrive(int to, const Segment& segment) {
    Side& side = sides[to];
    if (segment.kind == Segment::Kind::Call) {
      isConnected_ = !side.port->process_.hasEnded() && !network_.rejectsCalls;
      side.isClosed = !isConnected_;
      if (isConnected_) accept();
    }
    if (segment.kind == Segment::Kind::End) return learnOfEnd(to, Loss::Kind::Closed);
    const bool isRefused = !isConnected_ && !network_.hasProxies;
    after(network_.roundTrip / 2, [=, this, isReset = side.isClosed] {
      if (isReset) return learnOfEnd(1 - to, isRefused ? Loss::Kind::Refused : Loss::Kind::Closed);
      --sides[1 - to].unacknowledged;
    });
    if (segment.kind == Segment::Kind::Data && !side.isClosed) read(to, segment.bytes);
  }

  void learnOfEnd(int side, Loss::Kind kind) {
    sides[side].port->process_.whenRunning([=, self = shared_from_this()] {
      self->close(side, kind,
                  kind == Loss::Kind::Refused ? "nothing listens there" : "its process has ended");
    });
  }

  void accept();
  void read(int side, const std::string& bytes);

  Network& network_;
  bool isConnected_ = false;
  bool isBroken_ = false;
};

class ControlPort::End final : public oob::Channel {
 public:
  End(std::shared_ptr<Socket> socket, int index) : side(index), socket_(std::move(socket)) {}

  static std::shared_ptr<End> open(const std::shared_ptr<Socket>& socket, int side) {
    const auto end = std::make_shared<End>(socket, side);
    socket->sides[side].end = end;
    return socket->sides[side].port->ends_.emplace_back(end);
  }

  void send(const oob::Frame& frame) override {
    socket_->send(side, Socket::Segment::Kind::Data, encode(frame));
  }
  void hangUp() override { socket_->close(side, Loss::Kind::Closed, "the control socket was closed here"); }
  void authenticate() override {}
  bool isAuthenticated() const override { return true; }
  std::optional<Loss> loss() const override { return socket_->sides[side].loss; }
  bool isAcknowledged() const override {
    return !loss() && (network().hasProxies || socket_->sides[side].unacknowledged == 0);
  }
  std::chrono::microseconds roundTrip() const override {
    return network().hasProxies ? 20us : network().roundTrip;
  }

  const int side;

 private:
  const Network& network() const { return socket_->sides[side].port->network_; }

  const std::shared_ptr<Socket> socket_;
};

void ControlPort::Socket::accept() {
  End::open(shared_from_this(), 1);
}

void ControlPort::Socket::read(int side, const std::string& bytes) {
  ControlPort& port = *sides[side].port;
  port.process_.whenRunning([&port, bytes, weak = sides[side].end] {
    const std::shared_ptr<End> end = weak.lock();
    if (!end || end->loss()) return;
    std::string_view rest = bytes;
    const oob::Frame frame = oob::takeFrame(rest).value();
    if (port.network_.onFrame) port.network_.onFrame(frame);
    port.onFrame_(frame, end);
  });
}

std::shared_ptr<oob::Channel> ControlPort::dial(const oob::Address& peer) {
  ++calls;
  const auto socket = std::make_shared<Socket>(*this, peer.port);
  network_.add(socket);
  socket->send(0, Socket::Segment::Kind::Call);
  return End::open(socket, 0);
}

void ControlPort::tick() {
  std::erase_if(ends_, [](const std::shared_ptr<End>& end) {
    if (end->side == 0 && end.use_count() == 1) end->hangUp();
    return end->loss().has_value();
  });
}

void ControlPort::closeAll() {
  for (const std::shared_ptr<End>& end : ends_) end->hangUp();
}

}  // namespace nccl_ucx::test::sim
