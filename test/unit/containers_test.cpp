// The containers of the data path, each against a model made of the standard library's.
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <vector>

#include "base/queue.h"
#include "base/slot_pool.h"
#include "support/catch.h"
#include "unit/checked_stash.h"

namespace nccl_ucx::test {
namespace {

using ucx::Stash;

constexpr int kSteps = 2000;

struct Item {
  int value = 0;
  Item* next = nullptr;
};

}  // namespace

TEST_CASE("a pool refuses when full, and reuses the slot released last", "[slot_pool]") {
  SlotPool<Item, 3> pool;
  Item* first = pool.acquire(1);
  Item* second = pool.acquire(2, first);
  REQUIRE(pool.acquire(3));
  CHECK_FALSE(pool.acquire(4));

  pool.release(*first);
  pool.release(*second);
  CHECK(pool.acquire() == second);
  CHECK(second->value == 0);
  CHECK_FALSE(second->next);
  CHECK(pool.acquire() == first);
}

TEST_CASE("a pool behaves as a map from index to item", "[slot_pool]") {
  constexpr size_t kCapacity = 8;
  Dice dice(GENERATE(1, 2, 3));
  SlotPool<Item, kCapacity> pool;
  std::map<size_t, int> model;
  for (int step = 0; step < kSteps; ++step) {
    const size_t index =
        dice.flip() ? dice.below(kCapacity) : dice.pick<size_t>({kCapacity, 65536, SIZE_MAX});
    Item* found = pool.find(index);
    REQUIRE((found != nullptr) == model.contains(index));
    if (found) {
      REQUIRE(found->value == model.at(index));
      pool.release(*found);
      model.erase(index);
    } else if (dice.flip()) {
      const Item* added = pool.acquire(step);
      REQUIRE((added != nullptr) == (model.size() < kCapacity));
      if (added) REQUIRE(model.emplace(pool.indexOf(*added), step).second);
    }
    std::map<size_t, int> visited;
    pool.forEach([&](const Item& item) { visited[pool.indexOf(item)] = item.value; });
    REQUIRE(visited == model);
    REQUIRE(pool.empty() == model.empty());
    REQUIRE(pool.full() == (model.size() == kCapacity));
  }
}

TEST_CASE("a pool's visitor may release the item it is given", "[slot_pool]") {
  SlotPool<Item, 4> pool;
  while (!pool.full()) pool.acquire();
  pool.forEach([&](Item& item) { pool.release(item); });
  CHECK(pool.empty());
}

TEST_CASE("a queue behaves as a deque", "[queue]") {
  Dice dice(GENERATE(1, 2, 3));
  std::array<Item, 8> items;
  Queue<Item> queue;
  std::deque<Item*> model;
  for (int step = 0; step < kSteps; ++step) {
    Item& item = items[dice.below(items.size())];
    const bool queued = std::ranges::count(model, &item) > 0;
    const size_t action = dice.below(40);
    if (action == 0) {
      queue.clear();
      model.clear();
    } else if (action < 5) {
      queue.remove(item);
      std::erase(model, &item);
    } else if (action < 10) {
      const auto fits = [&](const Item& other) { return other.value == item.value; };
      const auto oldest = std::ranges::find_if(model, [&](const Item* other) { return fits(*other); });
      Item* expected = oldest == model.end() ? nullptr : *oldest;
      REQUIRE(queue.extract(fits) == expected);
      std::erase(model, expected);
    } else if (queued) {
      REQUIRE(&queue.pop() == model.front());
      model.pop_front();
    } else if (action < 20) {
      queue.pushFront(item);
      model.push_front(&item);
    } else {
      item.value = dice.pick({0, 1, 2});
      queue.push(item);
      model.push_back(&item);
    }
    std::deque<Item*> walked;
    for (Item* each = queue.empty() ? nullptr : &queue.front(); each && walked.size() <= items.size();
         each = each->next) {
      walked.push_back(each);
    }
    REQUIRE(walked == model);
  }
}

TEST_CASE("a message costs a credit for each block begun, and one at least", "[stash]") {
  CHECK(Stash::creditsFor(0) == 1);
  CHECK(Stash::creditsFor(Stash::kBlockSize) == 1);
  CHECK(Stash::creditsFor(Stash::kBlockSize + 1) == 2);
  CHECK(Stash::creditsFor(UINT32_MAX) == 1 << 20);
}

TEST_CASE("a stash sets room aside for bytes that have yet to come", "[stash]") {
  Stash stash(4);
  CHECK_FALSE(stash.open({.size = UINT32_MAX}));
  ucx::Arrival* large = stash.open({.size = 3 * Stash::kBlockSize});
  REQUIRE(large);
  CHECK_FALSE(stash.open({.size = Stash::kBlockSize + 1}));
  CHECK(stash.open({.size = 0}));
  CHECK_FALSE(stash.open({.size = 0}));
  stash.release(*large);
  CHECK(stash.open({.size = 3 * Stash::kBlockSize}));
}

TEST_CASE("a stash gives back what it took, however messages interleave", "[stash]") {
  constexpr uint32_t kBlocks = 12;
  Dice dice(GENERATE(1, 2, 3));
  const std::string noise = dice.bytes(8 * Stash::kBlockSize);
  const auto anySize = [&] {
    const size_t whole = dice.below(4) * Stash::kBlockSize;
    return static_cast<uint32_t>(
        whole + dice.pick<size_t>({0, 1, Stash::kBlockSize - 1, dice.below(Stash::kBlockSize)}));
  };
  CheckedStash stash(kBlocks);
  int refused = 0;
  for (int step = 0; step < kSteps; ++step) {
    const uint32_t key = dice.below(6);
    const size_t action = dice.below(50);
    if (action == 0) stash.releaseAll();
    if (action < 3) {
      stash.trim();
    } else if (action < 8) {
      stash.release(key);
    } else if (action < 20) {
      if (!stash.open(key, {.tag = step, .size = anySize()})) ++refused;
    } else {
      const ucx::Bytes rest = asBytes(noise).subspan(dice.below(noise.size() / 2));
      stash.append(key, rest.first(anySize()));
    }
  }
  CHECK(refused > 0);
  stash.releaseAll();
  CHECK(stash.open(0, {.size = kBlocks * Stash::kBlockSize}));
}

TEST_CASE("a stash gives its pages back only once it is empty", "[stash]") {
  Stash stash(16);
  ucx::Arrival* arrival = stash.open({.size = 5});
  REQUIRE(arrival);
  stash.append(*arrival, asBytes("early"));
  const uintptr_t page = reinterpret_cast<uintptr_t>(arrival) / getpagesize() * getpagesize();
  const auto isResident = [&] {
    unsigned char state = 0;
    REQUIRE(mincore(reinterpret_cast<void*>(page), 1, &state) == 0);
    return (state & 1) != 0;
  };
  stash.trim();
  CHECK(isResident());
  stash.release(*arrival);
  stash.trim();
  CHECK_FALSE(isResident());
}

}  // namespace nccl_ucx::test
