#include "gpu/end.h"

namespace nccl_ucx::test {
namespace {

// A group as irecv and iflush take it.
struct Arrays {
  explicit Arrays(const std::vector<Piece>& group) : count(static_cast<int>(group.size())) {
    for (const Piece& piece : group) {
      data.push_back(piece.memory->at(piece.offset));
      sizes.push_back(piece.size);
      tags.push_back(piece.tag);
      registrations.push_back(piece.registration);
    }
  }

  int count;
  std::vector<void*> data;
  std::vector<size_t> sizes;
  std::vector<int> tags;
  std::vector<void*> registrations;
};

}  // namespace

End::End(Rank& rank, Net& net) : rank_(rank), connection_(sends() ? net.connectTo(1) : net.acceptFrom(0)) {}

void* End::enrol(Memory& memory, size_t offset) {
  void* registration = nullptr;
  EXPECT_OK(plugin().regMr(comm(), memory.at(offset), memory.size() - offset, pointerType(memory.kind()),
                           &registration));
  EXPECT(registration != nullptr);
  return keep(registration);
}

void End::deregister() {
  for (void* registration : registrations_) EXPECT_OK(plugin().deregMr(comm(), registration));
  registrations_.clear();
}

void End::close() {
  if (comm() == nullptr) return;
  deregister();
  EXPECT_OK(sends() ? plugin().closeSend(comm()) : plugin().closeRecv(comm()));
  connection_.comm = nullptr;
}

void* End::startSend(const Piece& piece) {
  void* request = nullptr;
  waitUntil("isend to give a request", [&] {
    EXPECT_OK(plugin().isend(comm(), piece.memory->at(piece.offset), piece.size, piece.tag,
                             piece.registration, &request));
    return request != nullptr;
  });
  return request;
}

void* End::startReceive(const std::vector<Piece>& group) {
  Arrays arrays(group);
  void* request = nullptr;
  waitUntil("irecv to give a request", [&] {
    EXPECT_OK(plugin().irecv(comm(), arrays.count, arrays.data.data(), arrays.sizes.data(),
                             arrays.tags.data(), arrays.registrations.data(), &request));
    return request != nullptr;
  });
  return request;
}

void* End::startFlush(const std::vector<Piece>& group, std::vector<int> sizes) {
  Arrays arrays(group);
  void* request = kStalePointer;
  EXPECT_OK(plugin().iflush(comm(), arrays.count, arrays.data.data(), sizes.data(),
                            arrays.registrations.data(), &request));
  EXPECT(request != kStalePointer);
  return request;
}

bool End::isDone(void* request, int* sizes, Where where) {
  int done = 0;
  const ncclResult_t result = plugin().test(request, &done, sizes);
  if (result != ncclSuccess) fail(std::string("test returned ") + cli::resultName(result), where);
  return done != 0;
}

void End::finish(void* request, int* sizes, Where where) {
  const auto done = [&] { return isDone(request, sizes, where); };
  waitUntil("a request to complete", done, where);
}

}  // namespace nccl_ucx::test
