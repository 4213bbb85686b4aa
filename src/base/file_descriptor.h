#pragma once

#include <string>

namespace nccl_ucx {

// Owns a descriptor, and keeps it from forked children: one that held our sockets would hide our death.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  // Calls `open` so that no fork comes between, and leaves errno as `open` did. Empty if that fails.
  template <class Open>
  static FileDescriptor from(Open open) {
    const ForkBarrier barrier;
    return FileDescriptor(open());
  }
  // As `from`, but throws "WHAT: ERROR".
  template <class Open>
  static FileDescriptor from(Open open, const std::string& what) {
    FileDescriptor descriptor = from(open);
    descriptor.require(what);
    return descriptor;
  }
  FileDescriptor(FileDescriptor&& other) noexcept;
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  struct ForkBarrier {
    ForkBarrier();
    ~ForkBarrier();
  };

  explicit FileDescriptor(int number);
  void require(const std::string& what) const;

  int number_ = -1;
  unsigned generation_ = 0;
};

}  // namespace nccl_ucx
