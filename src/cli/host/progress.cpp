#include "cli/host/progress.h"

#include <condition_variable>
#include <mutex>

#include "base/clock.h"
#include "base/text.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli {
namespace {

std::mutex stepsMutex;
std::list<std::string> steps;  // oldest first

std::string oldestSteps() {
  const std::lock_guard lock(stepsMutex);
  if (steps.empty()) return "";
  return steps.size() == 1 ? steps.front() : steps.front() + "; " + *std::next(steps.begin());
}

void showProgress(const std::stop_token& stop) {
  const auto start = Clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (
      !sleeper.wait_for(lock, stop, std::chrono::milliseconds(250), [&] { return stop.stop_requested(); })) {
    const auto elapsed = std::chrono::floor<std::chrono::seconds>(Clock::now() - start);
    const std::string text = oldestSteps();
    if (!text.empty()) console::status(formatted("[%ld s] %s", elapsed.count(), text.c_str()));
  }
  console::clearStatus();
}

}  // namespace

Step::Step(std::string text) {
  const std::lock_guard lock(stepsMutex);
  text_ = steps.insert(steps.end(), std::move(text));
}

Step::~Step() {
  const std::lock_guard lock(stepsMutex);
  steps.erase(text_);
}

void Step::update(std::string text) {
  const std::lock_guard lock(stepsMutex);
  *text_ = std::move(text);
}

Progress::Progress() : ticker_(showProgress) {}

}  // namespace nccl_ucx::cli
