// The measurements of scripts/measure-rdma, on NCCL_PLUGIN_UNDER_TEST in the guest.

#include <unistd.h>

#include <cstdio>
#include <map>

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

// Eight messages at a time, as NCCL has in flight.
class Rounds {
 public:
  static constexpr size_t kDepth = 8;

  Rounds(Rank& rank, Net& net) : rank_(rank), plugin_(net.plugin()) {
    if (rank.index() == 0) comm_ = &sender_.emplace(net.connectTo(1), Slots{kDepth, kLarge});
    if (rank.index() == 1) comm_ = &receiver_.emplace(net.acceptFrom(0), Slots{kDepth, kLarge});
  }

  // The ends take turns, and each turn waits for the last one's packets. So no call has to poll for long, and
  // the count does not depend on the speed of the machine.
  void run(bool counts) {
    const auto turn = [&](int whose, const std::function<void()>& body) {
      if (rank_.index() == whose) counts ? countInstructions(body) : body();
      rank_.barrier();
      sleepFor(20ms);
    };
    turn(1, [&] { postAll(); });
    turn(0, [&] {
      postAll();
      testAll();
    });
    turn(1, [&] { testAll(); });
  }

 private:
  void postAll() {
    for (size_t i = 0; i < kDepth; ++i) {
      void* data = comm_->buffer().data() + i * kLarge;
      void* registration = comm_->registration();
      size_t size = kLarge;
      int tag = 0;
      while (!requests_[i]) {
        EXPECT_OK(sender_ ? plugin_.isend(comm_->raw(), data, size, tag, registration, &requests_[i])
                          : plugin_.irecv(comm_->raw(), 1, &data, &size, &tag, &registration, &requests_[i]));
      }
    }
  }

  void testAll() {
    for (void*& request : requests_) {
      int size = 0;
      for (int done = 0; done == 0;) EXPECT_OK(plugin_.test(request, &done, &size));
      EXPECT(size == kLarge);
      request = nullptr;
    }
  }

  Rank& rank_;
  Plugin& plugin_;
  std::optional<Sender> sender_;
  std::optional<Receiver> receiver_;
  Comm* comm_ = nullptr;
  std::array<void*, kDepth> requests_{};
};

void instructions(Rank& rank) {
  // Enough to take in what is done only now and then, such as posting receive buffers.
  constexpr size_t kRounds = 8;
  Net net(rank);
  net.useDevice(rank.index());
  Rounds rounds(rank, net);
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
  const std::map<std::string, RankBody> bodies{
      {"crossings", crossings}, {"pinned", pinned}, {"instructions", instructions}};
  if (argc != 2 || !bodies.contains(argv[1]))
    throw std::runtime_error("usage: measure crossings | pinned | instructions");
  results = dup(STDOUT_FILENO);
  const std::string failure = runJob(2, {}, bodies.at(argv[1])).failure;
  if (!failure.empty()) throw std::runtime_error(failure);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
