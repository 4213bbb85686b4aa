#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/status.h"

// Fields as bytes. A type lists its fields once, for both the writer and the reader.
namespace nccl_ucx {

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

template <class T>
concept PlainField = std::has_unique_object_representations_v<T> && !std::is_same_v<T, bool>;

// Any other struct has a static `fields(wire, self)`.
template <class T>
concept Struct = std::is_class_v<T> && !PlainField<T>;

class WireWriter {
 public:
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <PlainField T>
  void put(const T& field) {
    bytes_.append(reinterpret_cast<const char*>(&field), sizeof field);
  }
  void put(bool flag) { put(static_cast<uint8_t>(flag)); }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    bytes_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<uint8_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <Struct T>
  void put(const T& object) {
    T::fields(*this, object);
  }

  std::string bytes_;
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }
  bool isAtEnd() const { return rest_.empty(); }

 private:
  template <PlainField T>
  void get(T& field) {
    std::memcpy(&field, take(sizeof field).data(), sizeof field);
  }
  void get(bool& flag) { flag = take(1)[0] != 0; }
  void get(std::string& text) {
    uint32_t size = 0;
    get(size);
    text = take(size);
  }
  template <class T>
  void get(std::vector<T>& items) {
    uint8_t count = 0;
    get(count);
    items.resize(count);
    for (T& item : items) get(item);
  }
  template <Struct T>
  void get(T& object) {
    T::fields(*this, object);
  }

  std::string_view take(size_t size) {
    if (size > rest_.size()) throw Error(Status::Remote, "it sent a control message that is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace nccl_ucx
