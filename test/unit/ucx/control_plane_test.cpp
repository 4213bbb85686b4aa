#include "ucx/p2p/control_plane.h"

#include <deque>

#include "support/catch.h"

namespace nccl_ucx::test {
namespace {

// Its peer's host acknowledges only when the test says so.
struct FakeChannel final : oob::Channel {
  void send(const oob::Frame& /*frame*/) override { ++sent; }
  void authenticate() override {}
  std::optional<Loss> loss() const override { return lost; }
  bool isAcknowledged() const override { return acknowledged == sent; }
  uint64_t sentBytes() const override { return sent; }
  uint64_t acknowledgedBytes() const override { return acknowledged; }
  std::chrono::microseconds roundTrip() const override { return {}; }

  uint64_t sent = 0;
  uint64_t acknowledged = 0;
  std::optional<Loss> lost;
};

struct FakeDialer final : oob::Dialer {
  std::shared_ptr<oob::Channel> dial(const oob::Address& /*peer*/) override { return channel; }
  std::shared_ptr<oob::Channel> redial(const oob::Address& /*peer*/) override { return channel; }

  std::shared_ptr<FakeChannel> channel = std::make_shared<FakeChannel>();
};

}  // namespace

TEST_CASE("all sessions with a peer move to their new control socket in one tick", "[failover]") {
  const std::vector<oob::Address> addresses(1);
  const auto broken = std::make_shared<FakeChannel>();
  broken->lost = {oob::Channel::Loss::Kind::Silent, "cut"};
  FakeDialer dialer;
  std::deque<ucx::p2p::ControlPlane> planes;
  for (int i = 0; i < 3; ++i) {
    planes.emplace_back(dialer, oob::SessionId{}).use(broken);
    planes.back().replaceEarly();
  }
  const Clock::time_point now = Clock::now();
  const auto countMoves = [&] {
    return std::ranges::count_if(planes, [&](auto& plane) { return plane.tick(now, addresses); });
  };
  CHECK(countMoves() == 0);  // they dial
  CHECK(countMoves() == 0);
  dialer.channel->acknowledged = dialer.channel->sent;
  CHECK(countMoves() == 3);
}

}  // namespace nccl_ucx::test
