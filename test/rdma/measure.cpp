// The measurements of scripts/measure-rdma, on NCCL_PLUGIN_UNDER_TEST.

#include <unistd.h>

#include <cstdio>
#include <map>

#include "gpu/gpu.h"
#include "rdma/crossings.h"
#include "rdma/instructions.h"
#include "rdma/pinned.h"
#include "support/job.h"

using namespace nccl_ucx::test;

namespace {

constexpr size_t kLarge = 32 * kKiB;
int results = -1;  // a rank must not print

void crossings(Rank& rank) {
  Net net(rank);
  const std::vector<double> counts = countCrossings(rank, net, {8, kLarge});
  if (rank.index() == 0) dprintf(results, "%.1f at 8 B, %.1f at 32 KiB\n", counts[0], counts[1]);
}

void pinned(Rank& rank) {
  Net net(rank);
  const double bytes = static_cast<double>(pinnedAfterTraffic(rank, net));
  if (rank.index() == 0) dprintf(results, "%.1f\n", bytes / kMiB);
}

// The traffic whose instructions are counted.
struct Shape {
  size_t size = kLarge;
  size_t group = 1;      // buffers in each receive
  bool flushes = false;  // each receive, which is into GPU memory
  bool failover = false;
};

// Eight messages at a time, as NCCL has in flight.
class Rounds {
 public:
  static constexpr size_t kDepth = 8;

  Rounds(Rank& rank, Net& net, const Shape& shape) : rank_(rank), plugin_(net.plugin()), shape_(shape) {
    if (rank.index() == 0) comm_ = &sender_.emplace(net.connectTo(1), Slots{kDepth, shape.size});
    if (rank.index() == 1) comm_ = &receiver_.emplace(net.acceptFrom(0), Slots{kDepth, shape.size});
    data_ = comm_->buffer().data();
    void* registration = comm_->registration();
    if (receiver_ && shape.flushes) {
      data_ = onGpu_.emplace(Kind::Device, 2 * kMiB).at(0);
      EXPECT_OK(plugin_.regMr(comm_->raw(), data_, onGpu_->size(), NCCL_PTR_CUDA, &registration));
    }
    registrations_.fill(registration);
  }
  ~Rounds() {
    if (onGpu_) plugin_.deregMr(comm_->raw(), registrations_[0]);
  }
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;

  // The ends take turns, and each turn waits for the last one's packets. So no call has to poll for long, and
  // the count does not depend on the speed of the machine.
  void run(bool counts) {
    const auto turn = [&](int whose, const std::function<void()>& body) {
      if (rank_.index() == whose) counts ? countInstructions(body) : body();
      rank_.barrier();
      sleepFor(20ms);
    };
    turn(1, [&] { postAll(); });
    turn(0, [&] { postAll(); });
    // Under failover a send waits for the receiver's word.
    for (int i = shape_.failover; !areDone(); ++i) turn(i % 2, [&] { testAll(); });
    if (!shape_.flushes) return;
    turn(1, [&] { flushAll(); });
    while (!areDone()) turn(1, [&] { testAll(); });
  }

 private:
  void postAll() {
    std::array<void*, kDepth> data{};
    std::array<size_t, kDepth> sizes{};
    std::array<int, kDepth> tags{};
    for (size_t i = 0; i < kDepth; ++i) {
      data[i] = data_ + i * shape_.size;
      sizes[i] = shape_.size;
      tags[i] = static_cast<int>(i % shape_.group);
    }
    for (size_t i = 0; i < kDepth; i += sender_ ? 1 : shape_.group) {
      while (!requests_[i]) {
        EXPECT_OK(sender_ ? plugin_.isend(comm_->raw(), data[i], sizes[i], tags[i], registrations_[i],
                                          &requests_[i])
                          : plugin_.irecv(comm_->raw(), static_cast<int>(shape_.group), &data[i], &sizes[i],
                                          &tags[i], &registrations_[i], &requests_[i]));
      }
    }
  }

  void flushAll() {
    for (size_t i = 0; i < kDepth; ++i) {
      void* data = data_ + i * shape_.size;
      int size = static_cast<int>(shape_.size);
      EXPECT_OK(plugin_.iflush(comm_->raw(), 1, &data, &size, &registrations_[i], &requests_[i]));
      EXPECT(requests_[i] != nullptr);
    }
  }

  // Up to the first that is not done.
  void testAll() {
    for (void*& request : requests_) {
      std::array<int, kDepth> sizes{};
      int done = !request;
      if (request) EXPECT_OK(plugin_.test(request, &done, sizes.data()));
      if (!done) return;
      request = nullptr;
    }
  }

  // At both ends.
  bool areDone() {
    const bool isDone = requests_ == std::array<void*, kDepth>{};
    rank_.tell(rank_.peer(), isDone);
    return rank_.hear<bool>(rank_.peer()) && isDone;
  }

  Rank& rank_;
  Plugin& plugin_;
  const Shape shape_;
  std::optional<Sender> sender_;
  std::optional<Receiver> receiver_;
  std::optional<Memory> onGpu_;
  Comm* comm_ = nullptr;
  std::byte* data_ = nullptr;
  std::array<void*, kDepth> registrations_{};
  std::array<void*, kDepth> requests_{};
};

void instructions(const Shape& shape, Rank& rank) {
  // Enough to take in what is done only now and then, such as posting receive buffers.
  constexpr size_t kRounds = 8;
  if (shape.flushes) startGpu();
  if (shape.failover) setVariables({{"NCCL_NET_UCX_FAILOVER", "on"}});
  Net net(rank);
  net.useDevice(rank.index());
  Rounds rounds(rank, net, shape);
  rounds.run(false);  // opens the paths
  {
    const HeldThreads held;
    rank.barrier();
    rounds.run(false);  // binds the functions
    for (size_t i = 0; i < kRounds; ++i) rounds.run(true);
  }
  if (rank.index() == 1) rank.await(0);
  if (rank.index() == 0) dprintf(results, "messages %zu\n", kRounds * Rounds::kDepth);
  writeInstructions(results, rank.index() == 0 ? "sender" : "receiver");
  if (rank.index() == 0) rank.signal(1);
  rank.barrier();
}

}  // namespace

int main(int argc, char** argv) try {
  const auto counting = [](const Shape& shape) { return std::bind_front(instructions, shape); };
  const std::map<std::string, RankBody> bodies{{"crossings", crossings},
                                               {"pinned", pinned},
                                               {"32k", counting({})},
                                               {"8", counting({.size = 8})},
                                               {"512k", counting({.size = 512 * kKiB})},
                                               {"group", counting({.group = Rounds::kDepth})},
                                               {"flush", counting({.flushes = true})},
                                               {"failover", counting({.failover = true})}};
  if (argc != 2 || !bodies.contains(argv[1]))
    throw std::runtime_error("usage: measure crossings | pinned | 32k | 8 | 512k | group | flush | failover");
  results = dup(STDOUT_FILENO);
  const std::string failure = runJob(2, {}, bodies.at(argv[1])).failure;
  if (!failure.empty()) throw std::runtime_error(failure);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
