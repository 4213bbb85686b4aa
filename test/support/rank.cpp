#include "support/rank.h"

#include <unistd.h>

#include <csignal>

#include "support/process.h"

namespace nccl_ucx::test {

pid_t Rank::pid(int rank) const {
  waitUntil("a rank to start", [&] { return job_[rank].pid != 0; });
  return job_[rank].pid;
}

void Rank::write(int to, std::span<const std::byte> bytes, Where where) {
  RankState::Mailbox& box = job_[to].from[index_];
  for (const std::byte value : bytes) {
    const auto hasRoom = [&] { return box.written - box.read < box.ring.size(); };
    if (!hasRoom()) waitUntil("another rank to listen", hasRoom, where);
    box.ring[box.written % box.ring.size()] = value;
    ++box.written;
  }
}

void Rank::read(int from, std::span<std::byte> bytes, Where where) {
  RankState::Mailbox& box = job_[index_].from[from];
  for (std::byte& value : bytes) {
    const auto hasNews = [&] { return hasNewsFrom(from); };
    if (!hasNews()) waitUntil("word from another rank", hasNews, where);
    value = box.ring[box.read % box.ring.size()];
    ++box.read;
  }
}

bool Rank::hasNewsFrom(int from) const {
  const RankState::Mailbox& box = job_[index_].from[from];
  return box.written != box.read;
}

void Rank::await(int from, Where where) {
  if (hear<char>(from, where) != 's') fail("the ranks are out of step", where);
}

void Rank::barrier(Where where) {
  for (int other = 0; other < size(); ++other) {
    if (other != index_) signal(other, where);
  }
  for (int other = 0; other < size(); ++other) {
    if (other == index_) continue;
    const auto arrivedOrKilled = [&] { return hasNewsFrom(other) || wasKilled(other); };
    waitUntil("another rank at the barrier", arrivedOrKilled, where);
    if (!wasKilled(other)) await(other, where);
  }
}

void Rank::kill(int rank) {
  job_[rank].killed = true;
  EXPECT(::kill(pid(rank), SIGKILL) == 0);
  awaitEnd(rank);
}

void Rank::freeze(int rank) {
  EXPECT(::kill(pid(rank), SIGSTOP) == 0);
  waitUntil("a rank to stop", [&] { return isStopped(pid(rank)); });
}

void Rank::thaw(int rank) {
  EXPECT(::kill(pid(rank), SIGCONT) == 0);
}

void Rank::awaitEnd(int rank, Where where) {
  const auto ended = [&] { return job_[rank].ended.load(); };
  waitUntil("a rank to end", ended, where);
}

void Rank::waitToBeKilled() {
  while (true) pause();
}

std::string Rank::expectWarning(Parts parts, Where where) {
  const std::vector<LogLine> warnings = logged(NCCL_LOG_WARN);
  const size_t next = job_[index_].warningsExpected++;
  if (next >= warnings.size()) fail("expected a warning with " + show(parts) + ", but there is none", where);
  const std::string& text = warnings[next].text;
  if (!containsAll(text, parts)) fail("expected " + show(parts) + " in the warning " + show(text), where);
  return text;
}

}  // namespace nccl_ucx::test
