// The two measurements of scripts/measure-rdma, on NCCL_PLUGIN_UNDER_TEST in the guest.

#include <unistd.h>

#include <cstdio>
#include <thread>

#include "rdma/crossings.h"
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

// Callgrind counts inside this function alone. Soft-RoCE completes a send as it is posted, so one `test`
// does.
[[gnu::noinline]] void measuredSend(Plugin& plugin, Sender& sender, size_t size) {
  void* request = nullptr;
  EXPECT_OK(plugin.isend(sender.raw(), sender.buffer().data(), size, 0, sender.registration(), &request));
  for (int done = 0; done == 0;) EXPECT_OK(plugin.test(request, &done, nullptr));
}

void sends(Rank& rank, size_t size, int count) {
  Net net(rank);
  const Slots slots{1, size};
  if (rank.index() == 0) {
    Sender sender(net.connectTo(1), slots);
    rank.await(1);
    sender.send({size}).wait();  // wires up, and unpacks the key
    for (int i = 0; i < count; ++i) {
      rank.signal(1);
      rank.await(1);
      sleepFor(100ms);  // the housekeeper reads the grant
      measuredSend(net.plugin(), sender, size);
    }
    std::thread([&] { sender.close(); }).join();  // so that its messages do not count as this thread's
    return rank.signal(1);
  }
  Receiver receiver(net.acceptFrom(0), slots);
  for (int i = 0; i <= count; ++i) {
    void* data = receiver.buffer().data();
    void* registration = receiver.registration();
    void* request = nullptr;
    int tag = 0;
    if (i > 0) rank.await(0);
    EXPECT_OK(net.plugin().irecv(receiver.raw(), 1, &data, &size, &tag, &registration, &request));
    rank.signal(0);
    int done = 0;
    waitUntil("a message",
              [&] { return net.plugin().test(request, &done, nullptr) == ncclSuccess && done != 0; });
  }
  rank.await(0);  // or the last send would be charged for this end's farewell
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  RankBody body;
  if (arguments == std::vector<std::string>{"crossings"}) body = crossings;
  if (arguments.size() == 3 && arguments[0] == "sends") {
    body = [&](Rank& rank) { sends(rank, std::stoul(arguments[1]), std::stoi(arguments[2])); };
  }
  if (!body) throw std::runtime_error("usage: measure crossings | measure sends BYTES COUNT");
  results = dup(STDOUT_FILENO);
  const std::string failure = runJob(2, {}, body).failure;
  if (!failure.empty()) throw std::runtime_error(failure);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
