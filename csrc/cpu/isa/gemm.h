// The two ways to multiply matrices on one thread, between which gemm.cpp chooses.
#pragma once

#include "cpu/isa/simd.h"

namespace qg::cpu::QG_ISA {

template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride, column_stride;

  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// c[m, n] = a[m, k] @ b[k, n] + bias[n]
template <class T>
struct Product {
  int64_t m, n, k;
  Matrix<T> a, b;
  const T* bias;
  T* c;
  int64_t c_row_stride;
};

// Vectors run along n: each step adds an element of a times a row of b. For any layout.
// Sums are formed in blocks of `depth` terms, which `outer_product_depth` gives for the whole
// product that this one is a part of.
template <class T>
void multiply_by_outer_products(const Product<T>& product, int64_t depth);
template <class T>
int64_t outer_product_depth(const Product<T>& whole);

// Vectors run along k, which both operands must have contiguous. Nothing is packed, and no lane is
// idle however small m or n is, but each result costs a sum across lanes.
template <class T>
void multiply_by_dot_products(const Product<T>& product);

}  // namespace qg::cpu::QG_ISA
