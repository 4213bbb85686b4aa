#include "support/comm.h"

#include <algorithm>
#include <array>

namespace nccl_ucx::test {
namespace {

constexpr size_t kGuardBytes = 64;  // after each slot
constexpr int kUnwritten = -7;

template <class Attempt>
Request retry(const char* what, Attempt attempt, Where where) {
  std::optional<Request> request;
  const auto posted = [&] { return (request = attempt()).has_value(); };
  waitUntil(what, posted, where);
  return *request;
}

}  // namespace

bool Request::poll(Where where) {
  if (ended_) return true;
  int done = kUnwritten;
  std::array<int, kMaxGroup + 1> sizes{};
  sizes.fill(kUnwritten);
  result_ = comm_->plugin().test(request_, &done, sizes.data());
  if (result_ != ncclSuccess) {
    // The slots stay taken: a failed request may still be the plugin's until the memory is deregistered.
    for (const Part& part : parts_) {
      if (receive_) expectCanary(part.slot.subspan(part.size, kGuardBytes), where);
    }
    return ended_ = true;
  }
  if (done != 0 && done != 1) fail("test left " + show(done) + " in *done", where);
  if (done == 0) return false;
  if (sizes[parts_.size()] != kUnwritten) fail("test wrote more sizes than the request has buffers", where);
  sizes_.assign(sizes.begin(), sizes.begin() + std::ssize(parts_));
  check(where);
  for (const Part& part : parts_) comm_->free_.push_back(part.slot);
  return ended_ = true;
}

void Request::check(Where where) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Part& part = parts_[i];
    const auto size = static_cast<size_t>(sizes_[i]);
    if (receive_ ? size > part.size : size != part.size) {
      fail("test gave the size " + show(sizes_[i]) + " for a buffer of " + show(part.size), where);
    }
    if (receive_) {
      expectPattern(part.slot.first(size), mix(part.seed, size), where);
      expectCanary(part.slot.subspan(size, part.size - size + kGuardBytes), where);
    } else {
      fillCanary(part.slot.first(size));  // a completed send's buffer is the caller's again
    }
  }
}

ncclResult_t Request::outcome(Where where) {
  const auto ended = [&] { return poll(where); };
  waitUntil(receive_ ? "a receive to end" : "a send to end", ended, where);
  return result_;
}

std::vector<int> Request::wait(Where where) {
  if (outcome(where) != ncclSuccess) {
    fail(std::string(receive_ ? "a receive" : "a send") + " gave " + cli::resultName(result_), where);
  }
  return sizes_;
}

int waitForRawRequest(const Plugin& plugin, void* request, Where where) {
  EXPECT(request != nullptr);
  int size = kUnwritten;
  const auto ended = [&] {
    int done = 0;
    if (plugin.test(request, &done, &size) != ncclSuccess) fail("test failed", where);
    return done != 0;
  };
  waitUntil("a request", ended, where);
  return size;
}

Comm::Comm(Connection connection, Slots slots, CloseEntry closeEntry)
    : connection_(connection), closeEntry_(closeEntry), buffer_(slots.count * (slots.bytes + kGuardBytes)) {
  const size_t stride = slots.bytes + kGuardBytes;
  for (size_t slot = slots.count; slot-- > 0;)
    free_.push_back(buffer_.bytes().subspan(slot * stride, stride));
  EXPECT_OK(plugin().regMr(raw(), buffer_.data(), buffer_.size(), NCCL_PTR_HOST, &registration_));
}

void Comm::deregister(Where where) {
  if (!registered_) return;
  if (plugin().deregMr(raw(), registration_) != ncclSuccess) fail("deregMr failed", where);
  registered_ = false;
}

void Comm::close(Where where) {
  if (raw() == nullptr) return;
  deregister(where);
  if ((plugin().*closeEntry_)(raw()) != ncclSuccess) fail("a close failed", where);
  connection_.comm = nullptr;
}

Request Comm::prepare(const std::vector<Message>& messages) {
  Request request;
  request.comm_ = this;
  request.request_ = kStalePointer;
  for (const Message& message : messages) {
    EXPECT(!free_.empty());
    EXPECT_LE(message.size + kGuardBytes, free_.back().size());
    const uint64_t seed = mix(mix(connection_.id, message.tag), posted_[message.tag]++);
    request.parts_.push_back({free_.back(), message.size, seed});
    free_.pop_back();
  }
  return request;
}

std::optional<Request> Comm::settle(Request request, const std::vector<Message>& messages, Where where) {
  if (request.request_ == kStalePointer) fail("the plugin did not write *request", where);
  request.ended_ = request.result_ != ncclSuccess;
  if (request.ended_ && request.request_ != nullptr) fail("a failed call left a request", where);
  if (request.ended_ || request.request_ != nullptr) return request;
  for (const Message& message : messages) --posted_[message.tag];
  for (const Request::Part& part : request.parts_) free_.push_back(part.slot);
  return std::nullopt;
}

std::optional<Request> Sender::trySend(Message message, Where where) {
  Request request = prepare({message});
  const Request::Part& part = request.parts_.front();
  fillPattern(part.slot.first(part.size), mix(part.seed, part.size));
  request.result_ =
      plugin().isend(raw(), part.slot.data(), part.size, message.tag, registration(), &request.request_);
  return settle(std::move(request), {message}, where);
}

Request Sender::send(Message message, Where where) {
  const auto attempt = [&] { return trySend(message, where); };
  return retry("isend to give a request", attempt, where);
}

std::optional<Request> Receiver::tryReceive(const std::vector<Message>& group, Where where) {
  EXPECT_LE(std::ssize(group), kMaxGroup);
  Request request = prepare(group);
  request.receive_ = true;
  std::array<void*, kMaxGroup> data{};
  std::array<size_t, kMaxGroup> sizes{};
  std::array<int, kMaxGroup> tags{};
  std::array<void*, kMaxGroup> registrations{};
  for (size_t i = 0; i < group.size(); ++i) {
    fillCanary(request.parts_[i].slot.first(group[i].size + kGuardBytes));
    data[i] = request.parts_[i].slot.data();
    sizes[i] = group[i].size;
    tags[i] = group[i].tag;
    registrations[i] = registration();
  }
  request.result_ = plugin().irecv(raw(), static_cast<int>(group.size()), data.data(), sizes.data(),
                                   tags.data(), registrations.data(), &request.request_);
  return settle(std::move(request), group, where);
}

Request Receiver::receiveGroup(const std::vector<Message>& group, Where where) {
  const auto attempt = [&] { return tryReceive(group, where); };
  return retry("irecv to give a request", attempt, where);
}

void Receiver::expect(Message message, Where where) {
  const int size = receive(message, where).wait(where).front();
  if (size != static_cast<int>(message.size)) fail(show(size) + " bytes, not " + show(message.size), where);
}

}  // namespace nccl_ucx::test
