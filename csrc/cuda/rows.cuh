// A team of threads for each row, for the softmax family.
#pragma once

#include "cuda/grid.cuh"

namespace qg::cuda {

// Teams past the last row repeat it without writing, since every thread must reach the barriers.
struct Row {
  int64_t index, length;
  int member, team;
  bool active;

  QG_DEVICE bool is_leader() const { return active && member == 0; }

  template <class Body>
  QG_DEVICE void for_columns(Body body) const {
#pragma unroll 4
    for (int64_t j = member; active && j < length; j += team) body(j);
  }

  // A NaN may be missed here; it reaches the result through the exponentials.
  template <class T>
  QG_DEVICE T max(const T* values) const {
    T largest = static_cast<T>(-kInfinity);
    for_columns([&](int64_t j) { largest = at_least(largest, values[j]); });
    return across_team(largest, 1, team, [](T a, T b) { return at_least(a, b); });
  }

  template <class T, class Term>
  QG_DEVICE T sum(Term term) const {
    double total = 0;
    // Double precision is slow on many GPUs, and is needed only to add up many terms.
    if (length <= 64 * team) {
      T few = 0;
      for_columns([&](int64_t j) { few += term(j); });
      total = few;
    } else {
      for_columns([&](int64_t j) { total += term(j); });
    }
    return static_cast<T>(across_team(total, 1, team, [](double a, double b) { return a + b; }));
  }
};

template <class Body>
struct RowsLaunch {
  Body body;
  int64_t rows, length;
  int team;
};

template <class Body>
QG_KERNEL rows_kernel(const __grid_constant__ RowsLaunch<Body> r) {
  const int64_t index = thread_in_grid() / r.team;
  r.body(Row{at_most(index, r.rows - 1), r.length, thread_in_block() % r.team, r.team,
             index < r.rows});
}

// Calls `body(row)`. A long row gets a whole block, and a short one at most a warp.
template <class Body>
void for_rows(int64_t rows, int64_t length, const Body& body) {
  const int team = length >= 1024 ? kBlock : power_of_two_for(length, kWarp);
  run(rows_kernel<Body>, ceil_div(rows, kBlock / team), kTeamBytes<double>,
      RowsLaunch<Body>{body, rows, length, team});
}

}  // namespace qg::cuda
