// The choice of compression, sockets and helpers, on modelled links and cores.
#include "proto/path/controller.h"

#include "support/catch.h"
#include "unit/helpers.h"

namespace nccl_ucx::test {
namespace {

using namespace std::chrono_literals;
using proto::Controller;
using proto::Duration;
using Choice = Controller::Choice;

// Rates are in GB/s.
struct Model {
  double link = 1.25;
  double flow = 100;   // the cap on each socket
  double copying = 8;  // by one thread
  double coding = 3;   // and copying
  double ratio = 2.2;  // of the data
  double receiver = 100;
  double noise = 0.02;
  Duration roundTrip{};

  double rate(const Choice& choice) const {
    const bool codes = choice.compresses && ratio > 1;
    const double wire = std::min(link, flow * choice.sockets) * (codes ? ratio : 1);
    return std::min({wire, (codes ? coding : copying) * std::max<int>(choice.helpers, 1), receiver});
  }
};

class Rail {
 public:
  explicit Rail(bool compressesAtFirst, const Controller::Limits& limits = {{false, 1, 0}, {true, 8, 4}})
      : controller_({compressesAtFirst, 1, 0}, limits) {}

  // Returns the mean rate.
  double run(const Model& model, Duration time) {
    constexpr Duration kSample = 5ms;
    double sum = 0;
    for (Duration left = time; left > Duration(); left -= kSample) {
      const Choice choice = controller_.choice();
      const Choice before = kept();
      const double luck = 1 + model.noise * (static_cast<double>(dice_.below(2001)) / 1000 - 1);
      const double bytes = model.rate(choice) * luck * 5e6;
      controller_.onSample({kSample, static_cast<uint64_t>(bytes),
                            static_cast<uint64_t>(choice.compresses ? bytes / model.ratio : bytes),
                            model.ratio > 1, model.roundTrip});
      controller_.explore([&](const Choice& next) { return next.sockets <= socketsGranted; });
      changes += kept() != before;
      sum += model.rate(choice);
    }
    return sum / static_cast<double>(time / kSample);
  }
  // Until a trial of that choice begins, in which the peer then pauses.
  void pauseTrialOf(const Model& model, const Choice& choice) {
    while (controller_.choice() != choice) run(model, 5ms);
    controller_.onSample({1s, 1'000'000, 500'000, true});
  }
  Choice kept() const { return controller_.kept(); }

  int changes = 0;
  int socketsGranted = 8;

 private:
  Controller controller_;
  Dice dice_{1};
};

constexpr Controller::Limits kNoHelpers{{false, 1, 0}, {true, 8, 0}};

}  // namespace

TEST_CASE("the best choice is found within a second, is kept, and loses under 3% to trials", "[controller]") {
  const auto [name, model, best] = GENERATE(table<const char*, Model, Choice>({
      {"a slow link", {}, {true, 1, 0}},
      {"a fast link, and slow coding", {.link = 7, .coding = 1}, {false, 1, 0}},
      {"capped flows", {.link = 2, .flow = 0.1, .coding = 8}, {true, 8, 0}},
      {"a link that takes two cores", {.link = 2.5}, {true, 1, 2}},
      {"a link that takes four", {.link = 5}, {true, 1, 4}},
  }));
  const bool compressesAtFirst = GENERATE(true, false);
  CAPTURE(name, compressesAtFirst);
  Rail rail(compressesAtFirst);
  rail.run(model, 1s);
  CHECK(model.rate(rail.kept()) == model.rate(best));
  rail.run(model, 10s);
  CHECK(rail.kept() == best);
  rail.changes = 0;
  CHECK(rail.run(model, 60s) > 0.97 * model.rate(best));
  CHECK(rail.changes == 0);
}

TEST_CASE("a change in the link or the data is followed within a second", "[controller]") {
  const Model slow{};
  const Model fast{.link = 7};
  const Model random{.ratio = 1};
  Rail rail(GENERATE(true, false), kNoHelpers);
  for (const Model& model : {slow, fast, slow, random, fast, random, slow, fast}) {
    rail.run(model, 1s);
    CHECK(model.rate(rail.kept()) == std::max(model.rate({true}), model.rate({false})));
    rail.run(model, 5s);
  }
}

TEST_CASE("far away, new sockets are tried only once the traffic has paid for their slow start",
          "[controller]") {
  const Model far{.flow = 0.1, .ratio = 1, .roundTrip = 5ms};
  Rail rail(false, kNoHelpers);
  rail.run(far, 1s);
  CHECK(rail.kept().sockets == 1);
  rail.run(far, 12s);
  CHECK(rail.kept().sockets == 8);
}

TEST_CASE("a pause in a trial does not put off the next", "[controller]") {
  Rail rail(false, kNoHelpers);
  rail.pauseTrialOf({}, {true, 1, 0});
  rail.run({}, 3s);
  CHECK(rail.kept().compresses);
}

TEST_CASE("where no choice is faster, noise seldom changes it", "[controller]") {
  const Model starvedReceiver{.receiver = 0.5, .noise = 0.05};
  Rail rail(GENERATE(true, false));
  rail.run(starvedReceiver, 60s);
  CHECK(rail.kept().sockets == 1);
  CHECK(rail.kept().helpers == 0);
  CHECK(rail.changes <= 3);
}

TEST_CASE("sockets and helpers are given up once they no longer help", "[controller]") {
  Rail rail(true);
  rail.run({.link = 5, .flow = 0.6}, 5s);
  REQUIRE(rail.kept() == Choice{true, 8, 4});
  rail.run({}, 5s);
  CHECK(rail.kept() == Choice{true, 1, 0});
}

TEST_CASE("no trial passes a setting, or takes sockets that the peer has not granted", "[controller]") {
  const bool compresses = GENERATE(true, false);
  const Model model{.link = 7, .flow = compresses ? 5 : 0.1};
  Rail rail(compresses, {{compresses, 1, 0}, {compresses, 8, 0}});
  rail.socketsGranted = 1;
  CHECK(rail.run(model, 10s) == Approx(model.rate({compresses})));
}

}  // namespace nccl_ucx::test
