// Exceptions, each named after the Python exception that it becomes.
#pragma once

#include <sstream>
#include <stdexcept>

namespace qg {

struct RuntimeError : std::runtime_error {
  using runtime_error::runtime_error;
};
struct OutOfMemoryError : RuntimeError {
  using RuntimeError::RuntimeError;
};
struct IndexError : std::runtime_error {
  using runtime_error::runtime_error;
};
struct ValueError : std::runtime_error {
  using runtime_error::runtime_error;
};
struct TypeError : std::runtime_error {
  using runtime_error::runtime_error;
};

// Throws "op: parts...". Cold and out of line, so that a check costs its caller one branch.
template <class Error = RuntimeError, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* op, const Parts&... parts) {
  std::ostringstream message;
  message.precision(9);
  message << op << ": ";
  (message << ... << parts);
  throw Error(message.str());
}

}  // namespace qg
