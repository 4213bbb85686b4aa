#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace nccl_ucx {

using Bytes = std::span<const std::byte>;

template <class T>
Bytes bytesOf(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

// Returns the end of the copy. std::ranges::copy would do, but compiles to a loop several times slower.
inline std::byte* copyBytes(Bytes bytes, std::byte* target) {
  if (!bytes.empty()) std::memcpy(target, bytes.data(), bytes.size());
  return target + bytes.size();
}

// Copies a T off the front; false if there is too little.
template <class T>
bool take(Bytes& bytes, T& object) {
  if (bytes.size() < sizeof object) return false;
  std::memcpy(&object, bytes.data(), sizeof object);
  bytes = bytes.subspan(sizeof object);
  return true;
}

}  // namespace nccl_ucx
