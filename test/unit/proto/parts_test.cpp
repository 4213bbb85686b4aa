// The parts of the protocol that stand alone. test/simulation runs the whole.
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "proto/connection/striping.h"
#include "proto/direct/slot.h"
#include "support/catch.h"
#include "unit/checked_pool.h"

namespace nccl_ucx::test {

using namespace proto;
using namespace proto::stream;

TEST_CASE("a record costs a credit for each block begun, and one at least", "[credits]") {
  CHECK(creditsFor(0) == 1);
  CHECK(creditsFor(kBytesPerCredit) == 1);
  CHECK(creditsFor(kBytesPerCredit + 1) == 2);
  CHECK(creditsFor(UINT32_MAX) == 1 << 20);
}

TEST_CASE("windows grow out of one budget, and give back what their senders leave unused", "[credits]") {
  constexpr size_t kWindow = 1 << 20;
  const uint32_t initial = ReceiveWindow::initialFor(kWindow);
  CreditBudget budget(kWindow);
  std::array<CreditLimit, 2> limits;
  ReceiveWindow first(kWindow, budget, limits[0]);
  ReceiveWindow second(kWindow, budget, limits[1]);
  for (ReceiveWindow* window : {&first, &first, &first, &second, &second}) window->grow();
  CHECK(limits[0].granted - kFirstCount == kWindow / kBytesPerCredit);
  CHECK(limits[1].granted - kFirstCount == 2 * initial);

  SendCredits sender(initial);
  CHECK_FALSE(sender.spend(initial + 1));
  CHECK(sender.raiseLimit(limits[0].granted));
  CHECK_FALSE(sender.raiseLimit(kFirstCount + initial));
  first.shrink(sender.takeUnused());
  CHECK_FALSE(sender.spend(initial + 1));
  CHECK(sender.spend(initial));
  second.grow();
  CHECK(limits[1].granted - kFirstCount == kWindow / kBytesPerCredit);
}

TEST_CASE("the unexpected pool gives back what it took, however records interleave", "[unexpected]") {
  constexpr uint32_t kBlocks = 12;
  Dice dice(GENERATE(1, 2, 3));
  const std::string noise = dice.bytes(2 * kBlocks * kBytesPerCredit);
  CheckedPool pool(kBlocks);
  int refused = 0;
  for (int step = 0; step < 2000; ++step) {
    const uint32_t key = dice.below(6);
    const size_t size =
        dice.below(5) * kBytesPerCredit + dice.pick<size_t>({0, 1, dice.below(kBytesPerCredit)});
    const size_t action = dice.below(50);
    if (action == 0) pool.releaseAll();
    if (action < 3) {
      pool.trim();
    } else if (action < 15) {
      pool.release(key);
    } else if (!pool.store(key, {.message = {step, 0}}, asBytes(noise).subspan(dice.below(1000), size))) {
      ++refused;
    }
  }
  CHECK(refused > 0);
  pool.releaseAll();
  CHECK(pool.store(0, {}, asBytes(noise).first(kBlocks * kBytesPerCredit)));
}

TEST_CASE("the unexpected pool gives its pages back only once it is empty", "[unexpected]") {
  UnexpectedPool pool(16);
  Unexpected* stored = pool.store({.value = 5}, asBytes("early"));
  REQUIRE(stored);
  const uintptr_t page = reinterpret_cast<uintptr_t>(stored) / getpagesize() * getpagesize();
  const auto isResident = [&] {
    unsigned char state = 0;
    REQUIRE(mincore(reinterpret_cast<void*>(page), 1, &state) == 0);
    return (state & 1) != 0;
  };
  pool.trim();
  CHECK(isResident());
  pool.release(*stored);
  pool.trim();
  CHECK_FALSE(isResident());
}

TEST_CASE("a slot is read only when all of it has landed, and only in its own lap", "[slot]") {
  Dice dice(3);
  for (int round = 0; round < 5000; ++round) {
    const size_t size = direct::kWordsBesideKeys + 1 + dice.below(kMaxRails);
    const uint64_t sequence = kFirstCount + dice.below(1000);
    // NCCL posts the same few buffers again and again, so two laps differ little.
    std::vector<uint64_t> ring(size, dice.any<uint64_t>());
    std::vector<uint64_t> next = ring;
    next[dice.below(size - 2)] += dice.pick<uint64_t>({0, 1, 1 << 19});
    direct::Slot(ring).seal(4096, 0, 1, sequence - direct::kSlots);
    direct::Slot(next).seal(dice.pick({4096, 8192}), dice.pick({0, -1}), dice.below(3), sequence);

    std::vector<uint64_t> copy(size);
    const std::span from = std::as_bytes(std::span(next));
    const std::span to = std::as_writable_bytes(std::span(ring));
    while (ring != next) {
      REQUIRE_FALSE(direct::Slot(copy).read(ring.data(), sequence));
      const size_t at = dice.below(to.size());
      to[at] = from[at];
    }
    REQUIRE((direct::Slot(copy).read(ring.data(), sequence) && copy == next));
  }
}

TEST_CASE("stripes add up, follow their weights, and split no line", "[striping]") {
  Dice dice(1);
  for (int round = 0; round < 2000; ++round) {
    const auto size =
        static_cast<uint32_t>(dice.below(dice.pick<size_t>({1000, 1 << 20, kMaxMessageSize + 1})));
    std::vector<float> weights(1 + dice.below(16));
    for (float& weight : weights) weight = dice.pick({0.0F, 0.1F, 1.0F, 4.0F});
    weights[dice.below(weights.size())] = 1;
    std::vector<uint32_t> sizes(weights.size());
    cutIntoStripes(size, weights, sizes);

    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    uint32_t offset = 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      CAPTURE(round, i);
      REQUIRE(std::abs(sizes[i] - size * (weights[i] / total)) <= (weights[i] > 0 ? kCutAlignment : 0));
      REQUIRE((sizes[i] == 0 || offset % kCutAlignment == 0));
      offset += sizes[i];
    }
    REQUIRE(offset == size);
  }
}

TEST_CASE("a copied stripe takes as few packets as whole lines allow", "[striping]") {
  Dice dice(2);
  for (int round = 0; round < 2000; ++round) {
    const auto room = static_cast<uint32_t>(kCutAlignment + dice.below(70000));
    const auto size = static_cast<uint32_t>(room + 1 + dice.below(1 << 20));
    const uint32_t piece = pieceSizeFor(size, room);
    const uint32_t largest = room / kCutAlignment * kCutAlignment;
    REQUIRE((piece <= room && piece % kCutAlignment == 0));
    REQUIRE((size + piece - 1) / piece == (size + largest - 1) / largest);
  }
}

}  // namespace nccl_ucx::test
