// One process of a job, as the code that runs in it sees it.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

#include "support/captured_log.h"
#include "support/expect.h"

namespace nccl_ucx::test {

constexpr int kMaxRanks = 64;

// A rank's part of the memory that the whole job shares. With no lock and no descriptor, the side channel
// works across namespaces, survives kills and does not disturb what the tests count. All zeros to begin with.
struct RankState {
  struct Mailbox {
    std::atomic<uint64_t> written;
    std::atomic<uint64_t> read;
    std::array<std::byte, 1024> ring;
  };

  std::atomic<pid_t> pid;
  std::atomic<bool> killed;
  std::atomic<bool> ended;
  std::atomic<bool> anyWarningAllowed;
  std::atomic<size_t> warningsExpected;
  std::array<Mailbox, kMaxRanks> from;
};

class Rank {
 public:
  Rank(int index, int table, std::span<RankState> job) : index_(index), table_(table), job_(job) {}

  int index() const { return index_; }
  int size() const { return static_cast<int>(job_.size()); }
  // In a job of two.
  int peer() const { return 1 - index_; }
  int table() const { return table_; }
  pid_t pid(int rank) const;

  // The side channel: ordered between two ranks, for one thread of each at a time.
  template <class T>
  void tell(int to, const T& value, Where where = {}) {
    static_assert(std::is_trivially_copyable_v<T>);
    write(to, std::as_bytes(std::span(&value, 1)), where);
  }
  template <class T>
  T hear(int from, Where where = {}) {
    T value{};
    read(from, std::as_writable_bytes(std::span(&value, 1)), where);
    return value;
  }
  bool hasNewsFrom(int from) const;
  void signal(int to, Where where = {}) { tell(to, 's', where); }
  void await(int from, Where where = {});
  // Meets every rank that has not been killed. No plugin call is made meanwhile.
  void barrier(Where where = {});

  // Each returns once it has taken effect. A rank that is killed does not fail the case.
  void kill(int rank);
  void freeze(int rank);
  void thaw(int rank);
  void awaitEnd(int rank, Where where = {});
  bool wasKilled(int rank) const { return job_[rank].killed; }
  [[noreturn]] void waitToBeKilled();

  // A warning fails the case unless one of these accounts for it. expectWarning takes the next one, which
  // must have been logged by now and hold all the parts.
  std::string expectWarning(Parts parts, Where where = {});
  void allowWarnings() { job_[index_].anyWarningAllowed = true; }

 private:
  void write(int to, std::span<const std::byte> bytes, Where where);
  void read(int from, std::span<std::byte> bytes, Where where);

  int index_;
  int table_;
  std::span<RankState> job_;
};

}  // namespace nccl_ucx::test
