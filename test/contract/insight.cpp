// Seeing inside a running job: stall warnings, counters and traces.
#include <sys/mount.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "support/harness.h"
#include "support/temporary_folder.h"

namespace nccl_ucx::test {
namespace {

// Fails unless the file is JSON in Chrome's trace format.
int timedEventsMentioning(const std::string& file, const std::string& text) {
  setVariables({{"FILE", file}, {"TEXT", text}});
  return std::stoi(runShell(R"(python3 -Sc '
import json, os
trace = json.load(open(os.environ["FILE"]))
assert "version" in json.dumps({**trace, "traceEvents": 0}).lower()
print(sum("ts" in e and "duration" in e.get("args", {}) and os.environ["TEXT"] in json.dumps(e["args"]) for e in trace["traceEvents"]))')"));
}

}  // namespace

TEST_CASE("a request that waits too long draws one warning, and still completes", "[sleeps]") {
  const size_t size = cappedSize(3 * kMiB);
  const Variables settings{{"NCCL_NET_UCX_STALL_WARNING", "1"}, {"NCCL_NET_UCX_EAGER_WINDOW", "64K"}};
  // Rank 0 waits for a receive, and rank 1 for a send; rank 2 has the warning turned off.
  runRanks(3, {.environment = settings}, [&](Rank& rank) {
    if (rank.index() == 2) setVariables({{"NCCL_NET_UCX_STALL_WARNING", "0"}});
    Net net(rank);
    const Slots slots{1, size};
    if (rank.index() == 2) {
      Duplex first(net, 0, slots);
      Duplex second(net, 1, slots);
      Request unwatched = second.receiver.receive({8});
      waitUntil("the others to stall",
                [&] { return !unwatched.poll() && rank.hasNewsFrom(0) && rank.hasNewsFrom(1); });
      first.receiver.expect({size});
      second.sender.send({size}).wait();
      unwatched.wait();
      return;
    }
    Duplex link(net, 2, slots);
    const bool sending = rank.index() == 0;
    const Stopwatch watch;
    Request request = sending ? link.sender.send({size}) : link.receiver.receive({size});
    waitUntil("the warning", [&] { return !request.poll() && !logged(NCCL_LOG_WARN).empty(); });
    EXPECT_LE(1s, watch.elapsed());
    EXPECT_LE(watch.elapsed(), 2s + scaled(2s));
    rank.expectWarning({hostName(), show(rank.pid(2)), net.properties(net.device()).name, show(size), "send",
                        sending ? "receive" : ""});
    EXPECT(!pollFor(1300ms, [&] { return request.poll(); }));
    rank.signal(2);
    request.wait();
    if (!sending) link.sender.send({8}).wait();
  });
}

TEST_CASE("a listener that nobody connects to draws one warning, and one that has accepted draws none",
          "[sleeps]") {
  runNets(2, {.environment = {{"NCCL_NET_UCX_STALL_WARNING", "1"}}}, [&](Rank& rank, Net& net) {
    const Duplex connected(net, rank.peer());
    if (rank.index() == 0) {
      net.listen();
      waitUntil("the warning", [&] { return sleepFor(10ms), !logged(NCCL_LOG_WARN).empty(); });
      sleepFor(300ms);
      rank.expectWarning({"for a peer to connect"});
    }
    rank.barrier();
  });
}

TEST_CASE("the last close logs what went to and from each peer") {
  const JobOptions options{.table = GENERATE(from_range(endTables()))};
  runNets(2, options, [&](Rank& rank, Net& net) {
    {
      Duplex first(net, rank.peer());
      Duplex second(net, rank.peer());
      first.exchange(steadyPlan(5, 1000));
      second.exchange(steadyPlan(2, 0));
      (rank.index() == 0 ? second.sender.send({321}) : second.receiver.receive({4000})).wait();
      EXPECT(logged(NCCL_LOG_INFO, {"NET/UCX: closed "}).empty());
      rank.barrier();
    }
    const std::string more = "8 messages (5321 bytes)";
    const std::string less = "7 messages (5000 bytes)";
    const std::string counts =
        ": sent " + (rank.index() == 0 ? more : less) + ", received " + (rank.index() == 0 ? less : more);
    net.finalize();
    const auto lines = logged(NCCL_LOG_INFO, {"NET/UCX: closed "});
    EXPECT_EQ(lines.size(), 1U);
    EXPECT(containsAll(lines[0].text, {hostName(), show(rank.pid(rank.peer())), counts}));
  });
}

TEST_CASE("a trace is whole after each last close, and holds no payload", "[native]") {
  const TemporaryFolder folder;
  const JobOptions options{.table = GENERATE(from_range(tables())),
                           .environment = {{"NCCL_NET_UCX_TRACE", folder.path() + "/trace.%h.%p.json"}}};
  runRanks(2, options, [&](Rank& rank) {
    const std::string file = folder.path() + "/trace." + hostName() + "." + show(getpid()) + ".json";
    const std::string secret = "the weights of the model";
    for (int round = 1; round <= 2; ++round) {
      {
        Net net(rank);
        const Plan plan = steadyPlan(10, 54321);
        Duplex link(net, rank.peer(), plan.slots);
        link.exchange(plan);

        void* data = link.receiver.buffer().data();
        void* memory = link.receiver.registration();
        size_t size = secret.copy(reinterpret_cast<char*>(link.sender.buffer().data()), secret.size());
        int tag = 1;
        std::array<void*, 2> requests{};
        EXPECT_OK(net.plugin().irecv(link.receiver.raw(), 1, &data, &size, &tag, &memory, requests.data()));
        EXPECT_OK(net.plugin().isend(link.sender.raw(), link.sender.buffer().data(), size, tag,
                                     link.sender.registration(), &requests[1]));
        for (void* request : requests) waitForRawRequest(net.plugin(), request);
        EXPECT(std::memcmp(data, secret.data(), size) == 0);
      }
      // One rank reads its file after the first communicator, the other after the second.
      if (round == rank.index() + 1) EXPECT_EQ(timedEventsMentioning(file, "54321"), round * 20);
      EXPECT(!containsAll(readFile(file), {"weights"}));
    }
  });
  CHECK(listDirectory(folder.path()).size() == 2);
}

TEST_CASE("a full disk costs the trace, one warning and no transfer", "[tcp][netns]") {
  const TemporaryFolder folder;
  runRanks(2, {}, [&](Rank& rank) {
    joinByRails(rank);
    EXPECT(mount("tmpfs", folder.path().c_str(), "tmpfs", 0, "size=4k") == 0);
    // For rank 1 it is full from the start.
    if (rank.index() == 1) std::ofstream(folder.path() + "/other") << std::string(4 * kKiB, 'x');
    const std::string file = folder.path() + "/trace.json";
    setVariables({{"NCCL_NET_UCX_TRACE", file}});
    {
      Net net(rank);
      Duplex(net, rank.peer()).exchange(steadyPlan(2000, 16));
      rank.barrier();
    }
    rank.expectWarning({file, std::strerror(ENOSPC)});
    if (rank.index() == 0) EXPECT_LE(timedEventsMentioning(file, "16"), 2000);
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
