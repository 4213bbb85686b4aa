#include "base/file_descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <utility>
#include <vector>

#include "base/status.h"

namespace nccl_ucx {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<bool> open;
  unsigned generation = 0;  // forks since the first process; an older descriptor is closed already
};

Registry& registry();

void closeAllInChild() {
  Registry& all = registry();
  for (size_t number = 0; number < all.open.size(); ++number) {
    if (all.open[number]) close(static_cast<int>(number));
  }
  all.open.clear();
  ++all.generation;
  all.mutex.unlock();
}

Registry& registry() {
  static Registry* const instance = [] {
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, closeAllInChild);
    return new Registry;
  }();
  return *instance;
}

}  // namespace

FileDescriptor::ForkBarrier::ForkBarrier() {
  registry().mutex.lock();
}

FileDescriptor::ForkBarrier::~ForkBarrier() {
  registry().mutex.unlock();
}

FileDescriptor::FileDescriptor(int number) : number_(number), generation_(registry().generation) {
  if (number < 0) return;
  std::vector<bool>& open = registry().open;
  if (open.size() <= static_cast<size_t>(number)) open.resize(number + 1);
  open[number] = true;
}

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept
    : number_(std::exchange(other.number_, -1)), generation_(other.generation_) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  std::swap(number_, other.number_);
  std::swap(generation_, other.generation_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (number_ < 0) return;
  const ForkBarrier barrier;
  if (generation_ != registry().generation) return;
  registry().open[number_] = false;
  close(number_);
}

void FileDescriptor::require(const std::string& what) const {
  if (number_ < 0) throw systemError(what);
}

}  // namespace nccl_ucx
