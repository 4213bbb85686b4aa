// The containers of the data path, each against a model made of the standard library's.
#include <deque>
#include <map>
#include <vector>

#include "base/id_table.h"
#include "base/queue.h"
#include "base/slot_pool.h"
#include "support/catch.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {
namespace {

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

TEST_CASE("an id table finds what it holds, and nothing by a stale id", "[id_table]") {
  Dice dice(GENERATE(1, 2, 3));
  std::array<Item, 8> items;
  IdTable<Item> table;
  std::map<uint32_t, Item*> model{{0, nullptr}};
  for (int step = 0; step < kSteps; ++step) {
    auto& [id, held] = *std::next(model.begin(), static_cast<ptrdiff_t>(dice.below(model.size())));
    REQUIRE(table.find(id) == held);
    if (dice.below(4) == 0) {
      Item& item = items[dice.below(items.size())];
      REQUIRE(model.emplace(table.add(item), &item).second);
    } else {
      table.remove(id);
      held = nullptr;
    }
  }
}

}  // namespace nccl_ucx::test
