#pragma once

namespace nccl_ucx {

// A first-in, first-out list threaded through its items' `next`, so that it never allocates.
template <class T>
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  bool empty() const { return !head_; }
  T& front() const { return *head_; }

  void push(T& item) {
    item.next = nullptr;
    *end_ = &item;
    end_ = &item.next;
  }

  void pushFront(T& item) {
    item.next = head_;
    if (!head_) end_ = &item.next;
    head_ = &item;
  }

  T& pop() { return unlink(&head_); }

  // Takes out the oldest item that fits; null if none does.
  template <class Predicate>
  T* extract(Predicate fits) {
    for (T** place = &head_; *place; place = &(*place)->next) {
      if (fits(**place)) return &unlink(place);
    }
    return nullptr;
  }

  template <class Visitor>
  void forEach(Visitor visit) const {
    for (T* item = head_; item; item = item->next) visit(*item);
  }

  // The oldest item that fits; null if none does.
  template <class Predicate>
  T* find(Predicate fits) const {
    T* item = head_;
    while (item && !fits(*item)) item = item->next;
    return item;
  }

  // Takes out every item that fits, oldest first, and hands it to `take`, which may put it on another queue.
  template <class Predicate, class Taker>
  void extractAll(Predicate fits, Taker take) {
    for (T** place = &head_; *place;) {
      if (fits(**place)) {
        take(unlink(place));
      } else {
        place = &(*place)->next;
      }
    }
  }

  // Returns whether it was there.
  bool remove(const T& item) {
    return extract([&](const T& other) { return &other == &item; });
  }

  void clear() {
    head_ = nullptr;
    end_ = &head_;
  }

 private:
  T& unlink(T** place) {
    T& item = **place;
    *place = item.next;
    if (!item.next) end_ = place;
    return item;
  }

  T* head_ = nullptr;
  T** end_ = &head_;
};

}  // namespace nccl_ucx
