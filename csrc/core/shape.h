// Sizes, strides and lists of dimensions, stored inline.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>

namespace qg {

inline constexpr int kMaxDims = 8;

void check_dim_count(const char* op, size_t count);

class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(values.begin(), values.end()) {}
  Shape(const int64_t* first, const int64_t* last) {
    for (; first != last; ++first) push_back(*first);
  }
  static Shape filled(int count, int64_t value) {
    Shape shape;
    while (shape.size() < count) shape.push_back(value);
    return shape;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int i) { return values_[i]; }
  int64_t operator[](int i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  Shape slice(int first, int last) const { return Shape(values_ + first, values_ + last); }

  void push_back(int64_t value) {
    if (size_ == kMaxDims) [[unlikely]]
      return check_dim_count("shape", kMaxDims + 1);
    values_[size_++] = value;
  }
  void append(const Shape& more) {
    for (int64_t value : more) push_back(value);
  }
  void insert(int position, int64_t value) {
    push_back(value);
    std::rotate(values_ + position, values_ + size_ - 1, values_ + size_);
  }
  void erase(int position) {
    for (int i = position + 1; i < size_; ++i) values_[i - 1] = values_[i];
    --size_;
  }

  int64_t product() const {
    int64_t result = 1;
    for (int64_t value : *this) result *= value;
    return result;
  }
  bool operator==(const Shape& other) const {
    bool same = size_ == other.size_;
    for (int i = 0; same && i < size_; ++i) same = values_[i] == other.values_[i];
    return same;
  }

 private:
  int64_t values_[kMaxDims] = {};
  int size_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

// The number of elements; refuses negative sizes and counts that no memory could hold.
int64_t checked_numel(const char* op, const Shape& shape);

Shape contiguous_strides(const Shape& shape);

// How many elements lie from the first to the last of a strided layout, inclusive.
int64_t span(const Shape& shape, const Shape& strides);

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);

// Maps a possibly negative `dim` into [0, ndim). A 0-d tensor counts as having one dimension.
int wrap_dim(const char* op, int64_t dim, int ndim);

}  // namespace qg
