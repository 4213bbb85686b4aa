#include "support/stream.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <random>

namespace nccl_ucx::test {
namespace {

constexpr std::array kTags{0, 1, 2, 7, 1021, 65536, INT_MAX};

// Every magnitude is as likely as any other, and sizes next to a power of two are common.
size_t randomSize(std::mt19937_64& random, size_t maxSize) {
  const size_t magnitude = size_t{1} << (random() % std::bit_width(maxSize));
  const size_t size = random() % 3 == 0 ? magnitude - 1 + random() % 3 : random() % (2 * magnitude);
  return std::min(size, maxSize);
}

// Reorders the messages, but for those that share a tag.
void shuffleTags(std::mt19937_64& random, std::span<Message> messages) {
  std::map<int, std::deque<size_t>> sizes;
  for (const Message& message : messages) sizes[message.tag].push_back(message.size);
  std::shuffle(messages.begin(), messages.end(), random);
  for (Message& message : messages) {
    message.size = sizes[message.tag].front();
    sizes[message.tag].pop_front();
  }
}

}  // namespace

Plan steadyPlan(int messages, size_t size, size_t depth) {
  return {.sends = std::vector(messages, Message{size}),
          .groups = std::vector(messages, Plan::Group{{{size}}, {static_cast<int>(size)}}),
          .depth = depth,
          .slots = {depth, size}};
}

Plan randomPlan(uint64_t seed, int groups, size_t maxSize, size_t depth) {
  std::mt19937_64 random(seed);
  Plan plan{.sends = {}, .groups = {}, .depth = depth, .slots = {depth * kMaxGroup, maxSize}};
  while (std::ssize(plan.groups) < groups) {
    // Sends are reordered only among receives that can be posted together, so the plan cannot deadlock.
    const size_t firstSend = plan.sends.size();
    for (size_t left = 1 + random() % depth; left > 0; --left) {
      Plan::Group& group = plan.groups.emplace_back();
      for (size_t buffers = random() % 2 == 0 ? 1 : 1 + random() % kMaxGroup; buffers > 0; --buffers) {
        const Message message{randomSize(random, maxSize), kTags[random() % kTags.size()]};
        const size_t spare = random() % 2 == 0 ? 0 : randomSize(random, maxSize);
        plan.sends.push_back(message);
        group.buffers.push_back({std::min(message.size + spare, maxSize), message.tag});
        group.sizes.push_back(static_cast<int>(message.size));
      }
    }
    shuffleTags(random, std::span(plan.sends).subspan(firstSend));
  }
  return plan;
}

std::optional<Request> Stream::tryNext(Where where) {
  const size_t next = completed_ + inFlight_.size();
  if (next == total_) return std::nullopt;
  if (sender_ != nullptr) {
    return sender_->freeSlots() > 0 ? sender_->trySend(plan_.sends[next], where) : std::nullopt;
  }
  return inFlight_.size() < plan_.depth ? receiver_->tryReceive(plan_.groups[next].buffers, where)
                                        : std::nullopt;
}

bool Stream::advance(Where where) {
  if (result_ != ncclSuccess) return true;
  while (inFlight_.empty() || inFlight_.back().result() == ncclSuccess) {
    std::optional<Request> request = tryNext(where);
    if (!request) break;
    inFlight_.push_back(std::move(*request));
  }
  while (!inFlight_.empty() && inFlight_.front().poll(where)) {
    result_ = inFlight_.front().result();
    if (result_ != ncclSuccess) return true;
    if (receiver_ != nullptr) EXPECT_EQ(inFlight_.front().wait(), plan_.groups[completed_].sizes);
    inFlight_.pop_front();
    ++completed_;
  }
  return completed_ == total_;
}

ncclResult_t Stream::outcome(Where where) {
  bool ended = false;
  while (!ended) {
    const size_t before = completed_;
    const auto moved = [&] { return (ended = advance(where)) || completed_ != before; };
    waitUntil("a stream to move", moved, where);
  }
  return result_;
}

void Stream::finish(Where where) {
  if (outcome(where) == ncclSuccess) return;
  fail("request " + show(completed_) + " of a stream gave " + cli::resultName(result_), where);
}

void driveAll(std::deque<Stream>& streams, Where where) {
  bool allEnded = false;
  const auto moved = [&] {
    bool anyMoved = false;
    allEnded = true;
    for (Stream& stream : streams) {
      const size_t before = stream.completed();
      allEnded = stream.advance(where) && allEnded;
      anyMoved = anyMoved || stream.completed() != before;
    }
    return allEnded || anyMoved;
  };
  while (!allEnded) waitUntil("any stream to move", moved, where);
}

void finishAll(std::deque<Stream>& streams, Where where) {
  driveAll(streams, where);
  for (Stream& stream : streams) stream.finish(where);
}

Duplex::Duplex(Net& net, int peer, Slots slots)
    : listener(net.listenFor(peer)),
      sender(net.connectTo(peer), slots),
      receiver(net.accept(listener), slots) {}

void Duplex::exchange(const Plan& plan, Where where) {
  std::deque<Stream> streams;
  streams.emplace_back(sender, plan);
  streams.emplace_back(receiver, plan);
  finishAll(streams, where);
}

}  // namespace nccl_ucx::test
